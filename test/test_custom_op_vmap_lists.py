# Owner(s): ["module: custom-operators"]

from typing import List, Tuple

import torch
from torch import func, Tensor
from torch.testing._internal.common_utils import run_tests, TestCase


XS = torch.linspace(-1, 2, 6, dtype=torch.float64).view(2, 3)


def plain(xs, dims):
    return [2 * x for x in xs]


def make_operator():
    @torch.library.custom_op("_test_vmap_lists::double", mutates_args=())
    def double(xs: List[Tensor], dims: List[int]) -> List[Tensor]:
        return plain(xs, dims)

    double.register_autograd(lambda ctx, grads: (double(grads, [0]), None))
    double.register_jvp(lambda ctx, tangents, _: double(tangents, [0]))
    return double


def loss(op):
    return lambda x: torch.mul(*op([x.sin(), XS[0]], [0, 1])).square().sum()


class TestVmapLists(TestCase):
    def test_against_plain_operators(self):
        double = make_operator()
        for transform in (
            lambda f: func.vmap(func.grad(f), in_dims=1)(XS.t()),
            lambda f: func.jacfwd(f)(XS[1]),
            lambda f: func.hessian(f)(XS[1]),
        ):
            self.assertEqual(transform(loss(double)), transform(loss(plain)))

    def test_empty_batch_needs_a_rule(self):
        double = make_operator()
        with self.assertRaisesRegex(RuntimeError, "needs register_vmap"):
            func.vmap(lambda x: double([x], [0]))(XS[:0])

    def test_other_results_must_agree_across_the_batch(self):
        @torch.library.custom_op("_test_vmap_lists::count", mutates_args=())
        def count(x: Tensor) -> Tuple[Tensor, int]:
            return -x, int((x > 0).sum())

        def f(x):
            return torch.mul(*count(x))

        self.assertEqual(func.vmap(f)(XS.exp()), -3 * XS.exp())
        with self.assertRaisesRegex(RuntimeError, "cannot stack the results"):
            func.vmap(f)(XS)

    def test_registered_rule_takes_precedence(self):
        double = make_operator()
        double.register_vmap(lambda info, dims, xs, _: ([-xs[0]], 0))
        self.assertEqual(func.vmap(lambda x: double([x], [0]))(XS), [-XS])


if __name__ == "__main__":
    run_tests()
