# Owner(s): ["module: c10d"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch.testing._internal.common_utils import run_tests
from torch.testing._internal.distributed.ranks import RanksTestCase


def derivatives(f, x, v):
    x = x.clone().requires_grad_()
    (grad,) = torch.autograd.grad(f(x).sin().sum(), x, create_graph=True)
    return grad, torch.autograd.grad(grad, x, v)[0]


class TestProduct(RanksTestCase):
    world_size = 3

    def test_second_derivative_where_factors_are_zero(self):
        xs, vs = self.sample(4), self.sample(4, seed=1)
        xs[0, 1], xs[1:, 2], xs[:, 3] = 0, 0, 0
        expected = derivatives(lambda xs: (xs[0] * xs[1] * xs[2]).expand(3, 4), xs, vs)
        for product in (
            lambda x: funcol.all_reduce(x, "product", dist.group.WORLD),
            lambda x: funcol.all_reduce_coalesced([x], "product", dist.group.WORLD)[0],
        ):
            actual = derivatives(product, xs[self.rank], vs[self.rank])
            self.assertEqual(actual, [t[self.rank] for t in expected])


if __name__ == "__main__":
    run_tests()
