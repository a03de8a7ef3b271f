# Owner(s): ["module: dynamo"]
from unittest import mock

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import (
    assert_same,
    check_against_eager,
    Unit,
    unit_tensor,
    UnitTensor,
)


class Charged(UnitTensor):
    """A product within one unit is doubled."""

    @classmethod
    def wrap(cls, func, out, units):
        if func is torch.ops.aten.mul.Tensor and units[0] is units[-1]:
            out = out * 2
        return cls(out, units[0])


class Relay(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return UnitTensor(grad.elem * 2, grad.unit)


def compile(fn):
    return torch.compile(fn, backend="aot_eager", fullgraph=True)


def check(fn, compiled, x, tangent):
    assert_same(*[torch.autograd.grad(f(x), x, tangent) for f in (compiled, fn)])


class TestOpaqueTangents(TestCase):
    def test_gradient_takes_the_opaque_of_the_tangent(self):
        from torch._functorch._aot_autograd.opaque_retrace import TangentRetracer

        def fn(x):
            return x.abs().sin()

        compiled = compile(fn)
        with mock.patch.object(
            TangentRetracer, "_trace", autospec=True, side_effect=TangentRetracer._trace
        ) as trace:
            for factor, traces in (None, 0), (2, 1), (2, 1), (3, 2):
                x = unit_tensor(requires_grad=True)
                tangent = unit_tensor(x.unit if factor is None else Unit(factor))
                check(fn, compiled, x, tangent)
                self.assertEqual(trace.call_count, traces)

    def test_layers_around_a_graph_break(self):
        def fn(x, y):
            hidden = x.sin()
            torch._dynamo.graph_break()
            return y * hidden

        compiled = torch.compile(fn, backend="aot_eager", dynamic=True)
        for _ in range(2):
            args = [unit_tensor(Unit(n), requires_grad=True) for n in (2, 3)]
            check_against_eager(fn, compiled, *args)

    def test_autograd_function(self):
        def fn(x):
            return Relay.apply(x)

        check(fn, compile(fn), unit_tensor(requires_grad=True), unit_tensor())

    def test_tangent_that_changes_the_backward_is_refused(self):
        x, y = unit_tensor(cls=Charged, requires_grad=True), unit_tensor(cls=Charged)

        def fn(x):
            return x * y

        compiled = compile(fn)
        check(fn, compiled, x, unit_tensor(cls=Charged))
        with self.assertRaisesRegex(RuntimeError, "Unit.*needs a different backward"):
            torch.autograd.grad(compiled(x), x, unit_tensor(y.unit, cls=Charged))


if __name__ == "__main__":
    run_tests()
