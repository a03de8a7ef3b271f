# Owner(s): ["module: c10d"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives  # noqa: F401
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


ops = torch.ops._c10d_functional
OPERATORS = {
    "all_gather": lambda x, g: ops.all_gather_into_tensor(x, 3, g),
    "all_gather_coalesced": lambda x, g: ops.all_gather_into_tensor_coalesced(
        inputs=[x], group_size=3, group_name=g
    )[0],
    "all_gather_out": lambda x, g: ops.all_gather_into_tensor_out(
        x, 3, g, out=x.new_empty(18, 2)
    ),
    "all_reduce_": lambda x, g: ops.all_reduce_(x, "sum", g),
    "all_to_all": lambda x, g: ops.all_to_all_single.default(x, [2] * 3, [2] * 3, g),
    "broadcast_": lambda x, g: ops.broadcast_(x, 1, g),
    "reduce_scatter": lambda x, g: ops.reduce_scatter_tensor(x, "sum", 3, g),
}


@instantiate_parametrized_tests
class TestStridedInputs(RanksTestCase):
    world_size = 3

    @parametrize("name", OPERATORS)
    @parametrize("inference", [False, True])
    def test_each_rank_has_other_strides(self, name, inference):
        def run(x):
            return ops.wait_tensor(OPERATORS[name](x, dist.group.WORLD.group_name))

        with torch.inference_mode(inference):
            x = self.sample(6, 2)[self.rank].clone()
            layouts = [x, x.t().contiguous().t(), torch.stack([x, x], -1)[..., 0]]
            expected = run(x.clone())
            self.assertEqual(run(layouts[self.rank]), expected)


if __name__ == "__main__":
    run_tests()
