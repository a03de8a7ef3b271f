# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo import compiled_autograd
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing._internal.opaque_tensor import assert_same, copy_leaf, unit_tensor


class TestOpaqueCompiledAutograd(TestCase):
    def test_one_capture_serves_all_instances(self):
        def fn(x, y):
            return y * x.sin()

        compiled = torch.compile(fn, backend="aot_eager")
        counter = CompileCounterWithBackend("aot_eager")
        compiler = torch.compile(backend=counter, fullgraph=True)
        for _ in range(2):
            args = [unit_tensor(requires_grad=True) for _ in range(2)]
            copies = list(map(copy_leaf, args))
            fn(*copies).sum().backward()
            loss = compiled(*args).sum()
            with compiled_autograd._enable(compiler):
                loss.backward()
            assert_same([t.grad for t in args], [t.grad for t in copies])
        self.assertEqual(counter.frame_count, 1)


if __name__ == "__main__":
    run_tests()
