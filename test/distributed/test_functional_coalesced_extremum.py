# Owner(s): ["module: c10d"]

import time

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch.testing._internal.common_utils import run_tests
from torch.testing._internal.distributed.ranks import RanksTestCase


class TestCoalescedExtremum(RanksTestCase):
    world_size = 2

    def test_backward_when_a_rank_is_late(self):
        x = torch.tensor([self.rank, -self.rank], dtype=torch.float, requires_grad=True)
        time.sleep(0.3 * self.rank)
        (best,) = funcol.all_reduce_coalesced([x], "max", dist.group.WORLD)
        best.sum().backward()
        self.assertEqual(x.grad.tolist(), [0, 2] if self.rank == 0 else [2, 0])


if __name__ == "__main__":
    run_tests()
