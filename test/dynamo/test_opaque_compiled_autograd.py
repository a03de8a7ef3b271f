# Owner(s): ["module: dynamo"]
import torch
from torch._dynamo import compiled_autograd
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch.testing._internal.opaque_tensor import assert_same, unit_tensor, UnitTensor


class SavedFirst(UnitTensor):
    """A gradient gets the unit of a saved tensor, not that of the tangent."""

    @classmethod
    def wrap(cls, func, out, units):
        return cls(out, units[-1])


class TestOpaqueCompiledAutograd(TestCase):
    def check(self, make_inputs):
        def fn(x, y):
            return x.sin() * y

        compiled = torch.compile(fn, backend="aot_eager")
        counter = CompileCounterWithBackend("aot_eager")
        compiler = torch.compile(backend=counter, fullgraph=True)
        for _ in range(2):
            x, y, tangent = make_inputs()
            (want,) = torch.autograd.grad(fn(x.requires_grad_(), y), x, tangent)
            out = compiled(x, y)
            with compiled_autograd._enable(compiler):
                out.backward(tangent)
            assert_same(x.grad, want)
        self.assertEqual(counters["compiled_autograd"]["captures"], 1)
        self.assertEqual(counter.frame_count, 1)

    def test_opaque_that_only_the_ctx_holds(self):
        def make_inputs():
            y = unit_tensor(cls=SavedFirst)
            return torch.randn(3, 4), y, unit_tensor(y.unit, cls=SavedFirst)

        self.check(make_inputs)

    def test_tangent_with_another_opaque(self):
        self.check(lambda: [unit_tensor() for _ in range(3)])


if __name__ == "__main__":
    run_tests()
