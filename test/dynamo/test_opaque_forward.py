# Owner(s): ["module: dynamo"]

import unittest

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import (
    check_against_eager,
    count_compiles,
    Unit,
    unit_tensor,
    UnitTensor,
)


class TestOpaqueForward(TestCase):
    def test_opaque_has_a_position(self):
        seen = []

        def compiler(gm, example_inputs):
            seen.extend(example_inputs)
            return gm

        backend = aot_autograd(fw_compiler=compiler)
        torch.compile(lambda x: x + 1, backend=backend)(unit_tensor())
        self.assertEqual([isinstance(arg, Unit) for arg in seen], [True, False])

    def test_nested_with_dynamic_shapes(self):
        calls = [
            [UnitTensor(unit_tensor(Unit(3), shape=(rows, 4)), Unit())]
            for rows in (3, 5)
        ]
        counts = count_compiles(lambda x: torch.cat([x, x.abs()]), *calls, dynamic=True)
        self.assertEqual(counts, [1, 1])

    def test_mutation_and_aliasing(self):
        def fn(x, y):
            x.mul_(2)
            return y.t(), x, y + x

        compiled = torch.compile(fn, backend="aot_eager", fullgraph=True)
        for _ in range(2):
            x, y = unit_tensor(), unit_tensor()
            view, same, _ = check_against_eager(fn, compiled, x, y)
            self.assertIs(same, x)
            y.zero_()
            self.assertEqual(view.elem, torch.zeros(4, 3))

    def test_graph_break(self):
        def fn(t, unit):
            x = UnitTensor(t + 1, unit)
            torch._dynamo.graph_break()
            return x.abs()

        calls = [(torch.randn(3), Unit()) for _ in range(2)]
        self.assertEqual(count_compiles(fn, *calls, fullgraph=False), [2, 2])

    @unittest.skipUnless(torch.__version__ < "2.7", "later releases fail in a guard")
    def test_opaque_in_the_context_too_is_refused(self):
        class InBoth(UnitTensor):
            def __tensor_flatten__(self):
                return ["unit", "elem"], self.unit

        with self.assertRaisesRegex(RuntimeError, "Unit in its context"):
            count_compiles(lambda x: x + 1, [unit_tensor(cls=InBoth)])


if __name__ == "__main__":
    run_tests()
