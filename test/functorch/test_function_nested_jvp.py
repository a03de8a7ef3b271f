# Owner(s): ["module: functorch"]

import torch
from torch.func import jacfwd, jvp
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


class Rule(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_forward(*inputs, output)


class Sin(Rule):
    forward = staticmethod(lambda x: x.sin())
    jvp = staticmethod(lambda ctx, t: t * ctx.saved_tensors[0].cos())


class Exp(Rule):
    forward = staticmethod(lambda x: x.exp())
    jvp = staticmethod(lambda ctx, t: t * ctx.saved_tensors[1])


class RecursiveExp(Rule):
    forward = staticmethod(lambda x: x.exp())
    jvp = staticmethod(lambda ctx, t: t * RecursiveExp.apply(ctx.saved_tensors[0]))


class TripleInPlace(torch.autograd.Function):
    forward = staticmethod(lambda x: x.mul_(3))
    setup_context = staticmethod(lambda ctx, inputs, output: ctx.mark_dirty(*inputs))
    jvp = staticmethod(lambda ctx, t: t.mul_(3))


class Identity(torch.autograd.Function):
    forward = staticmethod(lambda x: x)
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    jvp = staticmethod(lambda ctx, t: t.view_as(t))


def derivative(f):
    return lambda x: jvp(f, (x,), (torch.ones_like(x),))[1]


X = torch.linspace(-1, 1, 4, dtype=torch.float64)


@instantiate_parametrized_tests
class TestNestedJvp(TestCase):
    @parametrize(
        "function",
        [Sin, Exp, RecursiveExp, Identity],
        name_fn=lambda function: function.__name__,
    )
    def test_second_and_third_derivative(self, function):
        actual = derivative(lambda x: function.apply(x * x))
        expected = derivative(lambda x: function.forward(x * x))
        for _ in range(2):
            actual, expected = derivative(actual), derivative(expected)
            self.assertEqual(actual(X), expected(X))

    def test_in_place(self):
        second = derivative(derivative(lambda x: TripleInPlace.apply(x * x)))
        self.assertEqual(second(X), torch.full_like(X, 6))

    def test_in_place_with_a_shared_tangent(self):
        ones = torch.ones_like(X)

        def inner(x):
            return jvp(lambda x: TripleInPlace.apply(x + 1), (x,), (ones,))

        self.assertEqual(jvp(inner, (X,), (ones,))[1], (0 * X + 3, 0 * X))

    def test_jacfwd_of_jacfwd(self):
        self.assertEqual(
            jacfwd(jacfwd(lambda x: Sin.apply(x * x.sum())))(X),
            jacfwd(jacfwd(lambda x: torch.sin(x * x.sum())))(X),
        )


if __name__ == "__main__":
    run_tests()
