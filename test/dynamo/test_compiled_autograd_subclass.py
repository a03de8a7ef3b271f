# Owner(s): ["module: dynamo"]
import torch
from torch._dynamo import compiled_autograd
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.utils import counters
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
)
from torch.testing._internal.two_tensor import TwoTensor


def two(*shape):
    return TwoTensor(torch.randn(shape), torch.randn(shape))


class TestCompiledAutogradSubclass(TestCase):
    def check(self, fn, compiled, args, backend="aot_eager"):
        copies = [arg.detach().clone().requires_grad_() for arg in args]
        fn(*copies).sum().backward()
        loss = compiled(*[arg.requires_grad_() for arg in args]).sum()
        with compiled_autograd._enable(torch.compile(backend=backend, fullgraph=True)):
            loss.backward()
        for arg, copy in zip(args, copies):
            self.assertIs(type(arg.grad), TwoTensor)
            self.assertEqual((arg.grad.a, arg.grad.b), (copy.grad.a, copy.grad.b))

    @parametrize("backend", ["eager", "aot_eager"])
    def test_gradients(self, backend):
        def fn(x, y):
            return (x * y).sin() + x

        compiled = torch.compile(fn, backend="aot_eager")
        for _ in range(2):
            self.check(fn, compiled, [two(3, 4), two(3, 4)], backend)
        self.assertEqual(counters["compiled_autograd"]["captures"], 1)

    def test_two_compiled_regions(self):
        def fn(x):
            y = x.sin()
            torch._dynamo.graph_break()
            return y.cos() * 2

        self.check(fn, torch.compile(fn, backend="aot_eager"), [two(3, 4)])

    def test_dynamic_shapes(self):
        def fn(x):
            return x.sin() * 2

        compiled = torch.compile(fn, backend="aot_eager", dynamic=True)
        for rows in (3, 5):
            self.check(fn, compiled, [two(rows, 4)])

    def test_plain_tangent_is_refused(self):
        compiled = torch.compile(lambda x: x.sin(), backend="aot_eager")
        out = compiled(two(3).requires_grad_())
        with compiled_autograd._enable(torch.compile(backend="eager")):
            with self.assertRaisesRegex(RuntimeError, "expected a tangent.*TwoTensor"):
                out.backward(torch.ones(3))


instantiate_parametrized_tests(TestCompiledAutogradSubclass)

if __name__ == "__main__":
    run_tests()
