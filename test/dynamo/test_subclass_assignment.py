# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.exc import Unsupported
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import count_compiles, Unit, unit_tensor
from torch.testing._internal.two_tensor import TwoTensor


class Shifted(TwoTensor):
    """Stands for a + b + offset. Results are plain."""

    def __new__(cls, a, b, offset):
        return super().__new__(cls, a, b)

    def __init__(self, a, b, offset):
        self.a, self.b, self.offset = a, b, offset

    def __tensor_flatten__(self):
        return ["a", "b"], self.offset

    @staticmethod
    def __tensor_unflatten__(inner, offset, size, stride):
        return Shifted(inner["a"], inner["b"], offset)

    def move(self, distance):
        self.offset += distance

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        x = args[0]
        if func is torch.ops.aten.detach.default:
            return cls(x.a.detach(), x.b.detach(), x.offset)
        if func is torch.ops.aten.add_.Tensor:
            x.move(args[1])
            return x
        return func(x.a + x.b + x.offset, *args[1:], **(kwargs or {}))


class TestSubclassAssignment(TestCase):
    def check(self, fn, fullgraph=True):
        for backend in ("eager", "aot_eager"):
            torch._dynamo.reset()
            results = []
            for f in (fn, torch.compile(fn, backend=backend, fullgraph=fullgraph)):
                x = Shifted(torch.ones(2), torch.ones(2), 1)
                results.append((f(x), x.a, x.b, x.offset))
            self.assertEqual(*results)

    def test_constant_between_operators(self):
        def fn(x):
            before, old = x * 1, x.offset
            x.offset = 5
            return before, old, x * 1

        self.check(fn)

    def test_constant_changed_by_a_method(self):
        def fn(x):
            before, old = x * 1, x.offset
            x.move(5)
            return before, old, x * x.offset

        self.check(fn)

    def test_constant_changed_by_an_operator(self):
        self.check(lambda x: x.add_(5) * 1)

    def test_inner_tensor_breaks_the_graph_at_the_next_operator(self):
        def assign(x):
            x.b = x * 2
            return x.b + 1

        def use(x):
            return assign(x), x * 1

        self.check(assign)
        self.check(use, fullgraph=False)
        with self.assertRaisesRegex(Unsupported, "subclass after assigning"):
            self.check(use)

    def test_other_attributes_break_no_graph(self):
        def fn(x):
            x.note = x * 2
            return x * 3

        self.check(fn)

    def test_opaque_of_an_input(self):
        def fn(x, unit):
            before = x.abs()
            x.unit = unit
            return before, x.abs()

        calls = [(unit_tensor(), Unit(3)) for _ in range(2)]
        self.assertEqual(count_compiles(fn, *calls), [1, 1])

    def test_opaque_of_an_intermediate(self):
        def fn(x, unit):
            y = x + 1
            y.unit = unit
            return y.abs()

        calls = [(unit_tensor(), Unit(3)) for _ in range(2)]
        first, second = count_compiles(fn, *calls, fullgraph=False)
        self.assertEqual(first, second)


if __name__ == "__main__":
    run_tests()
