# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.exc import Unsupported
from torch._dynamo.test_case import run_tests, TestCase
from torch.func import grad, jacrev, vmap


class Scale(torch.autograd.Function):
    """Its backward is not the derivative of its forward."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x, weight, factor):
        return (x * weight * factor).round()

    @staticmethod
    def setup_context(ctx, inputs, output):
        x, weight, ctx.factor = inputs
        ctx.save_for_backward(x, weight, output)
        ctx.sign = x > 1

    @staticmethod
    def backward(ctx, g):
        x, weight, output = ctx.saved_tensors
        dx = g * weight * x * ctx.factor if ctx.needs_input_grad[0] else None
        return dx, g * output * ctx.sign, None


class Square(torch.autograd.Function):
    """Has two outputs, and applies itself in its backward."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return x * x, x.argmax()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.mark_non_differentiable(output[1])

    @staticmethod
    def backward(ctx, g, _):
        return g * Square.apply(ctx.saved_tensors[0])[0]


class OwnRule(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.round()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, g):
        return g * 5

    @staticmethod
    def vmap(info, in_dims, x):
        return OwnRule.apply(x), in_dims[0]


def scale(x, weight):
    return Scale.apply(x, weight, 2) * x


def loss(x, weight):
    return scale(x, weight).sum()


class TestFunctionUnderTransforms(TestCase):
    def check(self, fn, requires_grad=True, **options):
        def run(f):
            x = torch.linspace(0.2, 3, 6).view(2, 3).requires_grad_(requires_grad)
            weight = torch.tensor([1.0, 2, 3], requires_grad=requires_grad)
            result = f(x, weight)
            if requires_grad:
                result.sum().backward()
            return result, x.grad, weight.grad

        torch._dynamo.reset()
        options.setdefault("fullgraph", True)
        compiled = torch.compile(fn, backend="aot_eager", **options)
        self.assertEqual(run(compiled), run(fn))

    def test_backward_through_vmap(self):
        self.check(lambda x, w: vmap(scale, (0, None))(x, w))

    def test_dynamic_shapes(self):
        self.check(lambda x, w: vmap(scale, (0, None))(x, w), dynamic=True)

    def test_backward_through_nested_vmap(self):
        self.check(lambda x, w: vmap(vmap(scale), (0, None))(x, w))

    def test_per_sample_gradients(self):
        self.check(lambda x, w: vmap(grad(loss, 1), (0, None))(x, w), False)

    def test_grad_of_vmap(self):
        self.check(grad(lambda x, w: vmap(loss, (0, None))(x, w).sum()), False)

    def test_jacobian(self):
        self.check(lambda x, w: jacrev(scale)(x[0], w), False)

    def test_backward_through_per_sample_gradients(self):
        self.check(lambda x, w: vmap(grad(loss), (0, None))(x, w))

    def test_backward_that_applies_a_function(self):
        def square(x):
            return Square.apply(x)[0].sum()

        self.check(lambda x, w: vmap(square)(x))
        self.check(lambda x, w: vmap(grad(square))(x))

    def test_own_vmap_rule_breaks_the_graph(self):
        def fn(x, w):
            return vmap(lambda row: OwnRule.apply(row))(x)

        self.check(fn, fullgraph=False)
        with self.assertRaisesRegex(Unsupported, "generate_vmap_rule"):
            self.check(fn)

    def test_own_vmap_rule_breaks_the_graph_of_per_sample_gradients(self):
        def fn(x, w):
            return vmap(grad(lambda row: OwnRule.apply(row).sum()))(x)

        self.check(fn, False, fullgraph=False)
        with self.assertRaisesRegex(Unsupported, "generate_vmap_rule"):
            self.check(fn, False)

    def test_own_vmap_rule_is_traced_outside_vmap(self):
        self.check(lambda x, w: OwnRule.apply(x))


if __name__ == "__main__":
    run_tests()
