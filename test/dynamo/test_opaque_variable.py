# Owner(s): ["module: dynamo"]
import torch
from torch._dynamo.exc import Unsupported
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounter
from torch.testing._internal.opaque_tensor import (
    assert_same,
    check_against_eager,
    copy_leaf,
    Unit,
    unit_tensor,
    UnitTensor,
)


class Hiding(UnitTensor):
    def __tensor_flatten__(self):
        return ["elem"], self.unit

    @classmethod
    def __tensor_unflatten__(cls, inner, ctx, size, stride):
        return cls(inner["elem"], ctx)


def mutate(x, unit):
    unit.factor = 5
    return UnitTensor(x.elem, unit).abs()


def replace(x, unit):
    x.unit = unit
    return x.abs()


BREAKS = {
    "'secret' of the opaque Unit": lambda x, unit: x * unit.secret,
    "Creating the opaque Unit": lambda x, unit: UnitTensor(x.elem, Unit(4)).abs().elem,
    "does not list it": lambda x, unit: Hiding(x.elem + 1, unit).unit,
    "Mutating the opaque Unit": mutate,
    "Replacing the opaque attribute": replace,
}


class TestOpaqueVariable(TestCase):
    def test_members_and_construction(self):
        def fn(x, unit):
            y = UnitTensor(unit.convert(x.elem), unit) * (x + 1).unit.squared()
            if isinstance(unit, Unit) and y.unit is unit and x.unit != unit and unit:
                y = y + unit.factor
            return y, y.unit, x.sin().unit

        counter = CompileCounter()
        compiled = torch.compile(fn, backend=counter, fullgraph=True)
        for factor, compiles in (3, 1), (3, 1), (4, 2):
            check_against_eager(fn, compiled, unit_tensor(), Unit(factor))
            self.assertEqual(counter.frame_count, compiles)

    def test_graph_breaks(self):
        for message, fn in BREAKS.items():
            x, unit = unit_tensor(), Unit(3)
            with self.assertRaisesRegex(Unsupported, message):
                torch.compile(fn, backend="eager", fullgraph=True)(x, unit)
            torch._dynamo.reset()
            copy = copy_leaf(x)
            got = torch.compile(fn, backend="eager")(x, unit)
            assert_same(got, fn(copy, unit))


if __name__ == "__main__":
    run_tests()
