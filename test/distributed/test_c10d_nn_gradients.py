# Owner(s): ["oncall: distributed"]

import torch
import torch.distributed as dist
import torch.distributed.nn.functional as dist_nn
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


def gather_base(x, group):
    out = dist_nn._all_gather_base(x.new_empty(2 * len(x), x.shape[1]), x, group)
    return out.view(2, *x.shape)


# Ranks 1 and 2 take part, and the root is rank 1. Each entry has a rank's result,
# and the results of both ranks from the inputs of both.
COLLECTIVES = {
    "all_gather": (
        lambda x, group: torch.stack(dist_nn.all_gather(x, group), 1).transpose(0, 1),
        lambda xs: [xs, xs],
    ),
    "all_gather_base": (gather_base, lambda xs: [xs, xs]),
    "all_reduce": (
        lambda x, group: dist_nn.all_reduce(x, group=group),
        lambda xs: [xs.sum(0)] * 2,
    ),
    "broadcast": (
        lambda x, group: dist_nn.broadcast(x, 1, group),
        lambda xs: [xs[0], xs[0]],
    ),
    "gather": (
        lambda x, group: torch.stack(dist_nn.gather(x, 1, group)),
        lambda xs: [xs, 0 * xs],
    ),
    "scatter": (
        lambda x, group: dist_nn.scatter([x, 2 * x], 1, group),
        lambda xs: [xs[0], 2 * xs[0]],
    ),
}


@instantiate_parametrized_tests
class TestGradients(RanksTestCase):
    world_size = 3

    @parametrize("name", COLLECTIVES)
    def test_two_orders_with_transposed_gradients_in_a_subgroup(self, name):
        group = dist.new_group([1, 2])
        if self.rank == 0:
            return
        collective, dense = COLLECTIVES[name]
        rank, weights = self.rank - 1, self.sample(4, 3, seed=1)

        def loss(result, rank):
            return (result.mT.contiguous() * weights[rank]).sin().sum()

        def derivatives(loss, x):
            (first,) = torch.autograd.grad(loss, x, create_graph=True)
            return first, *torch.autograd.grad(first.square().sum(), x)

        xs = self.sample(3, 4)[:2].requires_grad_()
        x = xs[rank].detach().requires_grad_()
        expected = derivatives(sum(map(loss, dense(xs), range(2))), xs)
        actual = derivatives(loss(collective(x, group), rank), x)
        self.assertEqual(actual, [each[rank] for each in expected])


if __name__ == "__main__":
    run_tests()
