# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo import compiled_autograd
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


def leaf():
    return unit_tensor(requires_grad=True)


class TestOpaqueAttrBackward(TestCase):
    def check(self, fn, make_args, backend="aot_eager", **options):
        counter = CompileCounterWithBackend(backend)
        compiled = torch.compile(fn, backend=counter, fullgraph=True, **options)
        for _ in range(2):
            check_against_eager(fn, compiled, *make_args())
        self.assertEqual(counter.frame_count, 1)

    def test_min_cut_partitioner(self):
        self.check(
            lambda x, y: ((x * y).sin(), y.abs()),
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
        def fn(x, y):
            return x.mul_(y).sin()

        x, y = leaf(), leaf()
        grads = [
            torch.autograd.grad(f(x.clone(), y).sum(), (x, y))
            for f in (torch.compile(fn, backend="aot_eager", fullgraph=True), fn)
        ]
        assert_same(*grads)

    def test_compiled_autograd(self):
        def fn(x, y):
            return y * x.sin()

        compiled = torch.compile(fn, backend="aot_eager")
        counter = CompileCounterWithBackend("aot_eager")
        compiler = torch.compile(backend=counter, fullgraph=True)
        for _ in range(2):
            args = leaf(), leaf()
            copies = tuple(map(copy_leaf, args))
            fn(*copies).sum().backward()
            loss = compiled(*args).sum()
            with compiled_autograd._enable(compiler):
                loss.backward()
            assert_same([t.grad for t in args], [t.grad for t in copies])
        self.assertEqual(counter.frame_count, 1)


if __name__ == "__main__":
    run_tests()
