# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.exc import Unsupported
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import (
    count_compiles,
    Unit,
    unit_tensor,
    UnitTensor,
)


def compiles(fn, *calls, **options):
    return count_compiles(fn, *calls, backend="eager", **options)


class TestOpaqueVariable(TestCase):
    def test_members_and_construction(self):
        def fn(x, unit):
            y = UnitTensor(unit.convert(x.elem), unit) * (x + 1).unit.squared()
            return y + unit.factor, y.unit, x.sin().unit

        calls = [(unit_tensor(), Unit(factor)) for factor in (3, 3, 4)]
        self.assertEqual(compiles(fn, *calls), [1, 1, 2])

    def test_comparisons(self):
        def fn(x, unit):
            own = (x + 1).unit
            return x + (own is unit) + 2 * (own == unit) + 4 * (x.unit != unit)

        x = unit_tensor()
        self.assertEqual(compiles(fn, (x, Unit()), (x, x.unit)), [1, 2])

    def test_graph_break(self):
        def fn(x):
            unit = (x + 1).unit
            torch._dynamo.graph_break()
            return UnitTensor(x.elem * 2, unit)

        calls = [[unit_tensor()] for _ in range(2)]
        self.assertEqual(compiles(fn, *calls, fullgraph=False), [2, 2])

    def test_creation_breaks_the_graph(self):
        def fn(x):
            return UnitTensor(x.elem, Unit(4)).abs().elem

        with self.assertRaisesRegex(Unsupported, "opaque"):
            compiles(fn, [unit_tensor()])
        compiles(fn, [unit_tensor()], fullgraph=False)

    def test_unregistered_member(self):
        with self.assertRaisesRegex(Exception, "secret"):
            compiles(lambda x, unit: x * unit.secret, (unit_tensor(), Unit()))


if __name__ == "__main__":
    run_tests()
