# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounter
from torch.testing._internal.opaque_tensor import (
    check_against_eager,
    Unit,
    unit_tensor,
    UnitTensor,
)


class TestOpaqueAttrVariable(TestCase):
    def compiles(self, fn, *calls, fullgraph=True):
        counter, counts = CompileCounter(), []
        compiled = torch.compile(fn, backend=counter, fullgraph=fullgraph)
        for args in calls:
            check_against_eager(fn, compiled, *args)
            counts.append(counter.frame_count)
        return counts

    def test_opaque_of_an_intermediate(self):
        def fn(x, t):
            unit = (x + 1).unit
            return UnitTensor(t * unit.factor, unit), unit

        calls = [(unit_tensor(Unit(f)), torch.randn(3)) for f in (2, 2, 3)]
        self.assertEqual(self.compiles(fn, *calls), [1, 1, 2])

    def test_comparisons(self):
        def fn(x, unit):
            own = (x + 1).unit
            return x + (own is unit) + 2 * (own == unit) + 4 * (x.unit != unit)

        x = unit_tensor()
        self.assertEqual(self.compiles(fn, (x, Unit()), (x, x.unit)), [1, 2])

    def test_graph_break(self):
        def fn(x):
            unit = (x + 1).unit
            torch._dynamo.graph_break()
            return UnitTensor(x.elem * 2, unit)

        calls = [[unit_tensor()] for _ in range(2)]
        self.assertEqual(self.compiles(fn, *calls, fullgraph=False), [2, 2])


if __name__ == "__main__":
    run_tests()
