# Owner(s): ["module: dynamo"]
import gc
import weakref

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing._internal.opaque_tensor import (
    assert_same,
    check_against_eager,
    copy_leaf,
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
        counter = CompileCounterWithBackend("aot_eager")
        compiled = torch.compile(fn, backend=counter, fullgraph=True, **options)
        for _ in range(2):
            check_against_eager(fn, compiled, *make_args())
        self.assertEqual(counter.frame_count, 1)

    def test_nested(self):
        def make_args():
            return [UnitTensor(unit_tensor(), Unit(3)).requires_grad_()]

        self.check(lambda x: x.abs() * x, make_args, dynamic=True)

    def test_mutated_input_that_requires_grad(self):
        def fn(x):
            x.mul_(2)
            return x.sin()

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

    def test_training(self):
        def loss(weights, x):
            return ((weights[0] * x).abs() * weights[1]).sum()

        start, x = [leaf(2), leaf(3)], torch.randn(3, 4)
        counter = CompileCounterWithBackend("aot_eager")
        results = []
        for step in (loss, torch.compile(loss, backend=counter, fullgraph=True)):
            weights = torch.nn.ParameterList(map(copy_leaf, start))
            optimizer = torch.optim.SGD(weights, lr=0.01, momentum=0.5)
            for _ in range(3):
                optimizer.zero_grad()
                step(weights, x).backward()
                optimizer.step()
            results.append([(w.detach(), w.grad) for w in weights])
        assert_same(*results)
        self.assertEqual(counter.frame_count, 1)

    def test_saved_opaques_go_with_the_saved_tensors(self):
        x, y = leaf(), unit_tensor()
        out = torch.compile(lambda x, y: x + y, backend="aot_eager")(x, y).sum()
        ref = weakref.ref(y.unit)
        del y
        out.backward(retain_graph=True)
        out.backward()
        gc.collect()
        self.assertIsNone(ref())
        assert_same(x.grad, UnitTensor(torch.full((3, 4), 2.0), x.unit))


if __name__ == "__main__":
    run_tests()
