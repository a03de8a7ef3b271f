# Owner(s): ["oncall: distributed"]

import torch
from torch import nn
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.dtensor_transforms import DenseComparison


class Residual(nn.Sequential):
    # The skip connection keeps a graph that was cut from raising.
    def forward(self, x):
        return x + super().forward(x)


@instantiate_parametrized_tests
class TestHigherOrders(DenseComparison):
    @parametrize("order", ["double_backward", "triple_backward"])
    def test_tensor_parallel_module(self, order):
        block = Residual(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 4))
        plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
        self.compare_modules(order, block, plan, (5, 4))

    @parametrize("order", ["double_backward", "triple_backward"])
    def test_partial_sum_of_uneven_shards(self, order):
        def sharded(x, w):
            terms = x.to_local() * w.to_local(grad_placements=[Partial()])
            total = DTensor.from_local(terms.sin().sum(0), self.mesh, [Partial()])
            return total.full_tensor()

        arguments = ((5, 3), [Shard(0)]), ((3,), [Replicate()])
        self.compare(order, sharded, lambda x, w: (x * w).sin().sum(0), *arguments)

    def test_redistribution(self):
        def sharded(x):
            return x.sin().redistribute(placements=[Shard(1)]).exp().full_tensor()

        self.compare(
            "double_backward", sharded, lambda x: x.sin().exp(), ((5, 3), [Shard(0)])
        )

    def test_batched_gradient(self):
        def sharded(x):
            return x.sin().full_tensor()

        self.compare("batched_backward", sharded, torch.sin, ((5, 3), [Shard(0)]))


if __name__ == "__main__":
    run_tests()
