# Owner(s): ["oncall: distributed"]

import torch
from torch.distributed.tensor import Shard
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.dtensor_transforms import DenseComparison


OPS = {
    "alias": torch.ops.aten.alias,
    "amax": lambda x: x.amax(),
    "amax_sharded": lambda x: x.amax(0, keepdim=True),
    "amax_of_partial": lambda x: x.sum(0).amax(-1),
    "squeeze": lambda x: x.squeeze((0, 1, -1)),
    "squeeze_in_place": lambda x: x.clone().squeeze_((1,)),
    "select_sharded": lambda x: x[-1],
    "select_whole": lambda x: x[:, :, 1],
    "split_partial": lambda x: x.sum(0).split(2, 1)[1],
}


@instantiate_parametrized_tests
class TestOps(DenseComparison):
    @parametrize("name", OPS)
    def test_matches_dense(self, name):
        x = self.values(2, 1, 3)
        actual, expected = OPS[name](self.place(x, [Shard(0)])), OPS[name](x)
        self.assertEqual(actual.shape, expected.shape)
        self.assertDense(actual, expected)

    def test_select_out_of_range(self):
        x = self.place(self.values(2, 1, 3), [Shard(0)])
        for index in 2, -3:
            self.assertRaises((IndexError, RuntimeError), x.select, 0, index)


if __name__ == "__main__":
    run_tests()
