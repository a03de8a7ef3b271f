# Owner(s): ["oncall: distributed"]

import torch
import torch.distributed as dist
import torch.distributed.nn.functional as dist_nn
from torch.distributed import ReduceOp
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.testing._internal.distributed.ranks import RanksTestCase


DENSE = {"SUM": torch.sum, "MAX": torch.amax, "MIN": torch.amin, "PRODUCT": torch.prod}


@instantiate_parametrized_tests
class TestReductions(RanksTestCase):
    world_size = 3

    def check(self, collective, dense):
        """``dense`` maps the stack of all inputs to the stack of all results."""
        xs, weights = self.sample(3, 4), self.sample(4, seed=1)
        xs[:, :, 0] = xs[0, :, 0]  # All ranks tie.
        xs[1, :, 1] = 0

        def derivatives(loss, x):
            (first,) = torch.autograd.grad(loss, x, create_graph=True)
            return first, *torch.autograd.grad(first.square().sum(), x)

        x = xs[self.rank].clone().requires_grad_()
        actual = derivatives((collective(x) * weights[self.rank]).cos().sum(), x)
        xs.requires_grad_()
        expected = derivatives((dense(xs) * weights[:, None]).cos().sum(), xs)
        self.assertEqual(actual, [each[self.rank] for each in expected])

    @parametrize("op", DENSE)
    def test_all_reduce(self, op):
        self.check(
            lambda x: dist_nn.all_reduce(x, getattr(ReduceOp, op)),
            lambda xs: DENSE[op](xs, 0),
        )

    @parametrize("op", DENSE)
    def test_reduce(self, op):
        is_root = torch.arange(3) == 1
        self.check(
            lambda x: dist_nn.reduce(x, 1, getattr(ReduceOp, op)) * is_root[self.rank],
            lambda xs: DENSE[op](xs, 0) * is_root[:, None, None],
        )

    @parametrize("op", ["AVG", *DENSE])
    def test_reduce_scatter(self, op):
        def collective(x):
            try:
                return dist_nn.reduce_scatter(
                    x.new_empty(4), list(x), getattr(ReduceOp, op)
                )
            except RuntimeError as error:
                if "does not support reduce_scatter" not in str(error):
                    raise
                self.skipTest("this release's Gloo has no reduce_scatter of a list")

        self.check(collective, lambda xs: DENSE.get(op, torch.mean)(xs, 0)[:, None])

    def test_only_one_rank_requires_a_gradient(self):
        xs = self.sample(4)
        x = xs[self.rank].clone().requires_grad_(self.rank == 0)
        self.assertEqual(dist_nn.all_reduce(x, ReduceOp.MAX), xs.amax(0))


class TestPremultipliedSum(TestCase):
    def test_reduce_has_no_gradient(self):
        # Gloo lacks this reduction. The fake group sends nothing.
        dist.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
        self.addCleanup(dist.destroy_process_group)
        x, op = torch.ones(2, requires_grad=True), dist._make_nccl_premul_sum(3.0)
        dist_nn.all_reduce(x, op).sum().backward()
        self.assertIsNotNone(x.grad)
        result = dist_nn.reduce(x, 0, op)
        with self.assertRaisesRegex(NotImplementedError, "multiply first"):
            result.sum().backward()


if __name__ == "__main__":
    run_tests()
