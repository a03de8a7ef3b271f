# Owner(s): ["module: functorch"]

import torch
from torch.autograd import forward_ad
from torch.func import functionalize, grad, vmap
from torch.testing._internal.common_functionalize import FunctionalizeTestCase, numbers
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)


def without_grad(y):
    with torch.no_grad():
        y[1].mul_(3)


HIDDEN_WRITES = {
    "data": lambda y: y.data.mul_(3),
    "detach": lambda y: y.detach()[1].mul_(3),
    "no_grad": without_grad,
}


def tangent_of(x):
    return forward_ad.unpack_dual(x).tangent


class TestFunctionalizeAutograd(FunctionalizeTestCase):
    @parametrize("kind", list(HIDDEN_WRITES))
    def test_write_that_autograd_does_not_see(self, kind):
        def f(x):
            y = x * 2
            HIDDEN_WRITES[kind](y)
            return (y * x).sum()

        x = numbers(4, 6).requires_grad_()
        self.assertEqual(functionalize(f)(x), f(x))
        self.assertEqual(
            torch.autograd.grad(functionalize(f)(x), x), torch.autograd.grad(f(x), x)
        )

    @parametrize("kind", list(HIDDEN_WRITES))
    def test_parameter_is_updated(self, kind):
        actual, expected = (torch.nn.Parameter(numbers(4, 6)) for _ in range(2))
        functionalize(HIDDEN_WRITES[kind])(actual)
        HIDDEN_WRITES[kind](expected)
        self.assertEqual(actual, expected)
        self.assertTrue(actual.is_leaf)

    def test_write_to_a_batched_input(self):
        def f(transform):
            def loss(x):
                y = x * x
                vmap(transform(lambda row: row.mul_(3)))(y)
                return y.sum()

            return grad(loss)(numbers(4, 6))

        self.assertEqual(f(functionalize), f(lambda g: g))

    def test_data_is_a_constant(self):
        x = numbers(3).requires_grad_()
        functionalize(lambda x: (x.data * x).sum())(x).backward()
        self.assertEqual(x.grad, numbers(3))

    def test_tangent_of_a_dual(self):
        def f(x):
            y = x * x
            y[0].mul_(5)
            return tangent_of(y), tangent_of(torch.ones(2)) is None

        with forward_ad.dual_level():
            dual = forward_ad.make_dual(numbers(2, 3), -numbers(2, 3))
            self.assertEqual(functionalize(f)(dual), f(dual))

    def test_storage_is_not_changed_under_an_inner_vmap(self):
        def run(f):
            return functionalize(vmap(f))(numbers(2, 3))

        self.assertEqual(run(lambda x: (x + 1).resize_as_(x)), numbers(2, 3) + 1)
        unbatched = run(lambda x: x * torch.zeros(3).set_(torch.ones(3)))
        self.assertEqual(unbatched, numbers(2, 3))
        for f in (lambda x: (x + 1).set_(x), lambda x: (x + 1).resize_as_(x[:2])):
            with self.assertRaisesRegex(RuntimeError, "an inner vmap has batched"):
                run(f)

    def test_tangent_is_not_kept_in_step(self):
        def stale(x):
            tangent = tangent_of(x)
            x.mul_(2)
            return tangent

        with forward_ad.dual_level():
            dual = forward_ad.make_dual(numbers(3), numbers(3))
            for f in (stale, lambda x: tangent_of(x).zero_()):
                with self.assertRaisesRegex(RuntimeError, "unpack_dual"):
                    functionalize(f)(dual)


instantiate_parametrized_tests(TestFunctionalizeAutograd)


if __name__ == "__main__":
    run_tests()
