# Owner(s): ["module: c10d"]

import functools

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


WORLD_SIZE = 3


MODELS = {
    "min": lambda xs: xs.amin(0),
    "max": lambda xs: xs.amax(0),
    "product": lambda xs: functools.reduce(torch.mul, xs),
}


def two_derivatives(f, x, v):
    x = x.clone().requires_grad_()
    (grad,) = torch.autograd.grad(f(x).sin().sum(), x, create_graph=True)
    return grad, torch.autograd.grad(grad, x, v)[0]


@instantiate_parametrized_tests
class TestReductionGradients(RanksTestCase):
    world_size = WORLD_SIZE

    @parametrize("reduce_op", MODELS)
    def test_against_dense_model(self, reduce_op):
        rank, xs, vs = dist.get_rank(), self.sample(6), self.sample(6, seed=1)
        xs[:2, 0], xs[1:, 1], xs[0, 2], xs[1:, 3] = 3, -3, 0, 0  # Ties and zeros.
        group, model = dist.group.WORLD, MODELS[reduce_op]
        expected = two_derivatives(lambda xs: model(xs).expand_as(xs), xs, vs)
        for f in (
            lambda x: funcol.all_reduce(x, reduce_op, group),
            lambda x: funcol.all_reduce_coalesced([x], reduce_op, group)[0],
        ):
            actual = two_derivatives(f, xs[rank], vs[rank])
            self.assertEqual(actual, [t[rank] for t in expected])

    def test_average(self):
        def all_reduce(x, reduce_op, group_name):
            """Gloo has no average."""
            x = x.clone()
            dist.all_reduce(x)
            return x / WORLD_SIZE if reduce_op == "avg" else x

        rank, vs = dist.get_rank(), self.sample(4)
        x = torch.ones(4, dtype=vs.dtype, requires_grad=True)
        with torch.library._scoped_library("_c10d_functional", "IMPL") as library:
            library.impl("all_reduce", all_reduce, "CPU")
            (funcol.all_reduce(x, "avg", dist.group.WORLD) @ vs[rank]).backward()
        self.assertEqual(x.grad, vs.mean(0))


if __name__ == "__main__":
    run_tests()
