# Owner(s): ["module: dynamo"]

import torch
import torch.distributed as dist
from torch._dynamo.test_case import run_tests
from torch.testing._internal.distributed.ranks import RanksTestCase


def compiled(collective):
    @torch.compile(backend="aot_eager", fullgraph=True)
    def fn(out, x):
        collective(out, x, group=dist.group.WORLD)
        return out

    return fn


class TestCollectivesOfStacks(RanksTestCase):
    world_size = 2

    def test_gather(self):
        xs, gather = self.sample(3, 4), compiled(dist.all_gather_into_tensor)
        for expected in (xs, xs.flatten(0, 1)):
            self.assertEqual(
                gather(torch.zeros_like(expected), xs[self.rank]), expected
            )

    def test_reduce_scatter(self):
        xs, scatter = self.sample(2, 3, 4), compiled(dist.reduce_scatter_tensor)
        expected = xs.sum(0)[self.rank]
        for x in (xs[self.rank], xs[self.rank].flatten(0, 1)):
            self.assertEqual(scatter(torch.zeros_like(expected), x), expected)

    def test_other_shapes_are_no_stack(self):
        with self.assertRaises(RuntimeError):
            compiled(dist.all_gather_into_tensor)(torch.ones(3, 2, 4), torch.ones(3, 4))
        with self.assertRaises(RuntimeError):
            compiled(dist.reduce_scatter_tensor)(torch.ones(4, 3), torch.ones(2, 3, 4))


if __name__ == "__main__":
    run_tests()
