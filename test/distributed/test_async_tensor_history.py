# Owner(s): ["module: c10d"]

import copy

import torch
from torch.autograd import forward_ad
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.testing._internal.common_utils import run_tests, TestCase


VALUES = torch.arange(1.0, 5.0)


class TestAsyncTensorHistory(TestCase):
    def setUp(self):
        super().setUp()
        # Stand in for a collective whose data arrives only when it is waited for.
        self.arriving = {}
        scope = torch.library._scoped_library("_c10d_functional", "IMPL")
        library = scope.__enter__()
        self.addCleanup(scope.__exit__, None, None, None)
        library.impl("wait_tensor", self.deliver, "CPU")

    def deliver(self, tensor):
        storage = tensor.untyped_storage()
        if storage.data_ptr() in self.arriving:
            storage.copy_(self.arriving.pop(storage.data_ptr()).untyped_storage())
        return tensor

    def pending(self, values):
        buffer = torch.zeros_like(values)
        self.arriving[buffer.data_ptr()] = values
        return AsyncCollectiveTensor(buffer)

    def leaf_and_result(self):
        """Return x and a pending result whose history says that it is 2 * x."""
        pending = self.pending(2 * VALUES)

        class Double(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: pending)
            backward = staticmethod(lambda ctx, grad: 2 * grad)

        x = VALUES.clone().requires_grad_()
        return x, Double.apply(x)

    def test_gradient(self):
        for f in (lambda y: y, lambda y: y[1:], lambda y: y.mul_(3)):
            x, result = self.leaf_and_result()
            waited = f(result).wait()
            self.assertIs(type(waited), torch.Tensor)
            self.assertEqual(
                torch.autograd.grad(waited.sin().sum(), x),
                torch.autograd.grad(f(2 * x).sin().sum(), x),
            )

    def test_result_is_an_ordinary_tensor(self):
        x, result = self.leaf_and_result()
        waited = result.chunk(2)[0].wait()
        self.assertFalse(waited._is_view())
        (grad,) = torch.autograd.grad(waited.mul_(3).sum(), x)
        self.assertEqual(grad, torch.tensor([6.0, 6.0, 0.0, 0.0]))
        self.assertIsInstance(result[...], AsyncCollectiveTensor)

    def test_leaf(self):
        leaf = self.pending(VALUES).requires_grad_()
        self.assertEqual(copy.deepcopy(leaf.wait()), VALUES)
        leaf.wait().square().sum().backward()
        self.assertEqual(leaf.grad, 2 * VALUES)

    def test_operator_returns_its_input(self):
        y = 2 * VALUES.clone().requires_grad_()
        self.assertIs(torch.ops._c10d_functional.wait_tensor(y), y)

    def test_stale_history_raises(self):
        _, result = self.leaf_and_result()
        loss = result.sin().sum()
        result.wait().mul_(3)
        with torch.no_grad():
            self.assertEqual(result.clone(), 6 * VALUES)
        for use in (loss.backward, result.sum):
            with self.assertRaisesRegex(RuntimeError, "modified by an inplace"):
                use()

        x, result = self.leaf_and_result()
        waited = result.wait()
        (grad,) = torch.autograd.grad(result.mul_(3).sum(), x, retain_graph=True)
        self.assertEqual(grad, torch.full((4,), 6.0))
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace"):
            waited.sum().backward()

    def test_tangent(self):
        with forward_ad.dual_level():
            dual = self.pending(VALUES)
            dual.add_(forward_ad.make_dual(torch.zeros(4), -VALUES))
            self.assertEqual(
                tuple(forward_ad.unpack_dual(dual.wait())), (VALUES, -VALUES)
            )

    def test_compiled(self):
        x, result = self.leaf_and_result()
        f = torch.compile(lambda y: y.wait().sin(), backend="aot_eager", fullgraph=True)
        (grad,) = torch.autograd.grad(f(result).sum(), x)
        self.assertEqual(grad, 2 * (2 * VALUES).cos())

    def test_result_as_input_of_compiled_function(self):
        x, result = self.leaf_and_result()
        f = torch.compile(lambda y: y.sin(), backend="aot_eager", fullgraph=True)
        (grad,) = torch.autograd.grad(f(result[1:].wait()).sum(), x)
        self.assertEqual(grad[1:], 2 * (2 * VALUES[1:]).cos())

    def test_inner_tensor_without_autograd(self):
        result = self.pending(VALUES)
        self.assertIs(result.wait(), result.elem)
        self.assertEqual(result.elem, VALUES)


if __name__ == "__main__":
    run_tests()
