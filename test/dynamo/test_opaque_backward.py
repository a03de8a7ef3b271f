# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import (
    assert_same,
    count_compiles,
    Unit,
    unit_tensor,
    UnitTensor,
)
from torch.utils.checkpoint import checkpoint


class Attach(torch.autograd.Function):
    @staticmethod
    def forward(ctx, t, unit):
        ctx.unit = unit
        return UnitTensor(t * unit.factor, unit)

    @staticmethod
    def backward(ctx, grad):
        return grad.elem * ctx.unit.factor, None


def leaf(factor=2):
    return unit_tensor(Unit(factor), requires_grad=True)


class TestOpaqueBackward(TestCase):
    def check(self, fn, make_args, **options):
        counts = count_compiles(fn, make_args(), make_args(), **options)
        self.assertEqual(counts, [1, 1])

    def test_min_cut_partitioner(self):
        self.check(
            lambda x, y: (y * x.abs()).sin(),
            lambda: (leaf(), leaf()),
            backend="aot_eager_decomp_partition",
        )

    def test_nested_with_dynamic_shapes(self):
        self.check(
            lambda x: x.abs() * x,
            lambda: [UnitTensor(unit_tensor(), Unit(3)).requires_grad_()],
            dynamic=True,
        )

    def test_mutated_input(self):
        def fn(x):
            return x.mul_(2).sin()

        x, results = leaf(), []
        for f in (fn, torch.compile(fn, backend="aot_eager", fullgraph=True)):
            y = x.clone()
            results.append((y, torch.autograd.grad(f(y).sum(), x)))
        assert_same(*results)

    def test_autograd_function(self):
        self.check(
            lambda t, unit: Attach.apply(t, unit).sin(),
            lambda: (torch.randn(3, requires_grad=True), Unit(3)),
        )

    def test_checkpoint(self):
        def body(x, unit):
            return x.sin() * UnitTensor(torch.ones(4), unit).abs()

        self.check(
            lambda x, unit: checkpoint(body, x, unit, use_reentrant=False),
            lambda: (leaf(), Unit(3)),
        )


if __name__ == "__main__":
    run_tests()
