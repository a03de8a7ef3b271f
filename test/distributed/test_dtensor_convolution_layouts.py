# Owner(s): ["oncall: distributed"]

import functools

import torch.nn.functional as F
from torch.distributed.tensor import Replicate, Shard
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.dtensor_transforms import DenseComparison


LAYOUTS = {
    "batch": (Shard(0), Replicate()),
    "whole": (Replicate(), Replicate()),
    "channels": (Shard(1), Shard(1)),
    "filters": (Replicate(), Shard(0)),
}


@instantiate_parametrized_tests
class TestConvolution(DenseComparison):
    def check(self, order, conv, images, weight):
        self.compare(
            order,
            lambda *args: conv(*args).full_tensor(),
            conv,
            ((3, 2, 4, 4), [images]),
            ((2, 2, 2, 2), [weight]),
            ((2,), [Replicate()]),
        )

    @parametrize("order", ["backward", "double_backward"])
    @parametrize("layout", LAYOUTS)
    def test_padded(self, order, layout):
        self.check(order, functools.partial(F.conv2d, padding=1), *LAYOUTS[layout])

    @parametrize("order", ["backward", "double_backward"])
    def test_patches_of_split_images(self, order):
        self.check(order, functools.partial(F.conv2d, stride=2), Shard(3), Replicate())


if __name__ == "__main__":
    run_tests()
