# Owner(s): ["module: dynamo"]

import unittest

import torch
from torch._custom_class_base import CustomClassBase
from torch._dynamo.exc import Unsupported
from torch._dynamo.test_case import run_tests, TestCase
from torch._library.opaque_object import MemberType, register_custom_class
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


class Table(CustomClassBase):
    def __init__(self, size):
        self.size, self.unit = size, Unit(size)

    def ones(self):
        return torch.ones(self.size)

    def count(self, t):
        return int((t > self.size).sum())

    def get_unit(self):
        return self.unit


members = dict.fromkeys(["ones", "count", "get_unit"], MemberType.USE_REAL)
register_custom_class(Table, typ="symbolic", members=members)


class InContext(UnitTensor):
    def __tensor_flatten__(self):
        return ["elem"], self.unit

    @classmethod
    def __tensor_unflatten__(cls, inner, unit, size, stride):
        return cls(inner["elem"], unit)


@unittest.skipUnless(torch.__version__ < "2.7", "later releases refuse in other ways")
class TestGraphBreaks(TestCase):
    def check(self, fn, message):
        calls = [(torch.arange(4.0), Table(size)) for size in (1, 2)]
        with self.assertRaisesRegex(Unsupported, message):
            compiles(fn, *calls)
        compiles(fn, *calls, fullgraph=False)

    def test_method_that_gives_a_tensor(self):
        self.check(lambda t, table: t.sum() + table.ones(), "returned a tensor")

    def test_method_that_takes_a_tensor(self):
        self.check(lambda t, table: t + table.count(t), "constant")

    def test_method_that_gives_another_opaque(self):
        self.check(lambda t, table: UnitTensor(t + 1, table.get_unit()), "not an input")

    def test_opaque_that_the_subclass_does_not_list(self):
        self.check(lambda t, table: InContext(t + 1, table), "does not list it")

    def test_assignment(self):
        def fn(t, unit):
            unit.offset = unit.offset + 1
            return t + unit.offset

        compiled, unit = torch.compile(fn, backend="eager"), Unit()
        results = [compiled(torch.zeros(()), unit).item() for _ in range(3)]
        self.assertEqual(results, [1, 2, 3])


if __name__ == "__main__":
    run_tests()
