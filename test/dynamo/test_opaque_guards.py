# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounter
from torch._library.opaque_object import register_custom_class
from torch.testing._internal.opaque_tensor import (
    count_compiles,
    Unit,
    unit_tensor,
    UnitTensor,
)


GLOBAL = unit_tensor()


def compiles(fn, *calls):
    return count_compiles(fn, *calls, backend="eager")


class TestOpaqueGuards(TestCase):
    def test_type_and_guard_fn(self):
        class Other(Unit):
            pass

        register_custom_class(Other, typ="symbolic")
        calls = [[unit_tensor(u)] for u in (Unit(2), Unit(2), Unit(3), Other(2))]
        self.assertEqual(compiles(lambda x: x * 2, *calls), [1, 1, 2, 3])

    def test_nested(self):
        calls = [[UnitTensor(unit_tensor(Unit(f)), Unit())] for f in (2, 2, 3)]
        self.assertEqual(compiles(lambda x: x.abs(), *calls), [1, 1, 2])

    def test_mutated_opaque_of_a_parameter(self):
        module, counter = torch.nn.Module(), CompileCounter()
        module.weight = torch.nn.Parameter(unit_tensor())
        compiled = torch.compile(lambda m: m.weight.abs(), backend=counter)
        for count, module.weight.unit.factor in enumerate((2, 3), 1):
            compiled(module)
            self.assertEqual(counter.frame_count, count)

    def test_each_pattern_of_sharing_compiles_once(self):
        calls = []
        for pattern in 2 * ["abc", "aab", "aba", "aaa"]:
            units = {name: Unit() for name in pattern}
            calls.append([unit_tensor(units[name]) for name in pattern])
        counts = compiles(lambda x, y, z: x + y + z, *calls)
        self.assertEqual(counts, [1, 2, 3, 4, 4, 4, 4, 4])

    def test_sharing_with_a_global(self):
        for units in (Unit(), GLOBAL.unit), (GLOBAL.unit, Unit()):
            calls = [[unit_tensor(unit)] for unit in units]
            self.assertEqual(compiles(lambda x: x + GLOBAL, *calls), [1, 2])

    def test_unregistered_attribute(self):
        with self.assertRaisesRegex(Exception, "range"):
            torch.compile(lambda x: x * 2, backend="eager")(unit_tensor(range(1)))


if __name__ == "__main__":
    run_tests()
