# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase


class Round(torch.autograd.Function):
    """Lets the tangent through."""

    @staticmethod
    def forward(x):
        return x.round()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def jvp(ctx, tangent):
        return tangent


X, V = torch.linspace(-1, 2, 6).view(2, 3)


class TestFunctionJvp(TestCase):
    def test_rule_is_used(self):
        @torch.compile(backend="aot_eager")
        def slope(x):
            return torch.func.jvp(lambda x: Round.apply(x), (x,), (V,))[1]

        self.assertEqual(slope(X), V)

    def test_constant_does_not_break_the_graph(self):
        @torch.compile(backend="aot_eager", fullgraph=True)
        def slope(x):
            return torch.func.jvp(lambda y: y * Round.apply(X), (x,), (V,))[1]

        self.assertEqual(slope(X + 1), V * X.round())


if __name__ == "__main__":
    run_tests()
