# Owner(s): ["module: c10d"]

import time

import torch
import torch.distributed as dist
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import run_tests
from torch.testing._internal.distributed.ranks import RanksTestCase


class TestTracedWaits(RanksTestCase):
    def replay(self, f, x):
        graph = make_fx(f)(torch.zeros_like(x))
        dist.barrier()
        time.sleep(0.2 * self.rank)  # Rank 0 gets ahead, unless it waits.
        return graph(x)

    def test_all_reduce(self):
        def f(x):
            y = 2 * x
            dist.all_reduce(y)
            return y + 1

        xs = self.sample(3)
        self.assertEqual(self.replay(f, xs[self.rank]), 2 * xs.sum(0) + 1)

    def test_receive_that_is_posted_before_the_send(self):
        def f(x):
            both = torch.zeros(2, 3, dtype=x.dtype)
            received = dist.irecv(both[1], 1 - self.rank)
            dist.isend(2 * x, 1 - self.rank).wait()
            received.wait()
            return both.sum(0)

        xs = self.sample(3)
        self.assertEqual(self.replay(f, xs[self.rank]), 2 * xs[1 - self.rank])


if __name__ == "__main__":
    run_tests()
