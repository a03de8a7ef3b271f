# Owner(s): ["module: c10d"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


MODELS = {
    "sum": torch.sum,
    "avg": torch.mean,
    "min": torch.amin,
    "max": torch.amax,
    "product": torch.prod,
}


@instantiate_parametrized_tests
class TestGlooReduceScatter(RanksTestCase):
    @parametrize("reduction", MODELS)
    def test_does_the_reduction_that_it_is_given(self, reduction):
        xs, group = self.sample(4, 3), dist.group.WORLD
        x, expected = xs[self.rank], MODELS[reduction](xs, 0).chunk(2)[self.rank]
        single = funcol.reduce_scatter_tensor(x, reduction, 0, group)
        self.assertEqual(single.wait(), expected)
        (coalesced,) = funcol.reduce_scatter_tensor_coalesced(
            [x], reduction, [0], group
        )
        self.assertEqual(coalesced.wait(), expected)

        out, op = torch.empty_like(expected), getattr(dist.ReduceOp, reduction.upper())
        dist.reduce_scatter_tensor(out, x, op, async_op=True).wait()
        self.assertEqual(out, expected)


if __name__ == "__main__":
    run_tests()
