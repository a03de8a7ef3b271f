# Owner(s): ["module: dynamo"]
import gc
import weakref

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounter
from torch._library.opaque_object import MemberType, register_opaque_type
from torch._opaque_base import OpaqueBase
from torch.testing._internal.opaque_tensor import (
    assert_same,
    Unit,
    unit_tensor,
    UnitTensor,
)


class Loose(OpaqueBase):
    """guard_fn leaves out factor, which abs reads, and name, which == compares."""

    def __init__(self, factor=1, name="", tags=()):
        self.factor, self.name, self.tags = factor, name, list(tags)

    def __eq__(self, other):
        return self.name == other.name


register_opaque_type(
    Loose,
    typ="reference",
    guard_fn=lambda loose: [loose.tags],
    members={"factor": MemberType.USE_REAL},
)


class Comparing(UnitTensor):
    @classmethod
    def wrap(cls, func, out, units):
        return cls(out if units[0] == units[-1] else -out, units[0])


class TestOpaqueGuards(TestCase):
    def compile(self, fn):
        counter = CompileCounter()
        compiled = torch.compile(fn, backend=counter, fullgraph=True)

        def compiles_after(*units, cls=UnitTensor):
            args = [unit_tensor(unit, cls=cls) for unit in units]
            assert_same(compiled(*args), fn(*args))
            return counter.frame_count

        return compiles_after

    def test_type_and_guard_fn(self):
        class Derived(Unit):
            pass

        run = self.compile(lambda x: x * 2)
        nan = float("nan")
        units = [Unit(2), Unit(2), Unit(2.0), Unit(nan), Unit(-nan), Derived(2)]
        self.assertEqual([run(unit) for unit in units], [1, 1, 2, 3, 3, 4])

    def test_guarded_list_mutated_in_place(self):
        run, loose = self.compile(lambda x: x * 2), Loose()
        self.assertEqual(run(loose), 1)
        loose.tags.append("new")
        self.assertEqual(run(loose), 2)

    def test_members_are_guarded_once_read(self):
        for fn, compiles in (lambda x: x * 2, [1, 1]), (lambda x: x.abs(), [1, 2]):
            run = self.compile(fn)
            self.assertEqual([run(Loose(factor)) for factor in (1, 2)], compiles)

    def test_comparisons_are_guarded(self):
        run = self.compile(lambda x, y: x * y)
        counts = [
            run(Loose(name=first), Loose(name=second), cls=Comparing)
            for first, second in ("aa", "bb", "ab")
        ]
        self.assertEqual(counts, [1, 1, 2])

    def test_opaque_of_a_parameter(self):
        module, counter = torch.nn.Module(), CompileCounter()
        module.weight = torch.nn.Parameter(unit_tensor())
        compiled = torch.compile(lambda m: m.weight.abs(), backend=counter)
        for compiles, factor in enumerate((2, 3), 1):
            module.weight.unit.factor = factor
            compiled(module)
            self.assertEqual(counter.frame_count, compiles)

    def test_compiled_code_does_not_hold_the_opaque(self):
        run, unit = self.compile(lambda x: x * 2), Unit()
        run(unit)
        ref = weakref.ref(unit)
        del unit
        gc.collect()
        self.assertIsNone(ref())
        self.assertEqual(run(Unit()), 1)

    def test_unregistered_attribute(self):
        compiled = torch.compile(lambda x: x * 2, backend="eager")
        with self.assertRaisesRegex(RuntimeError, "__tensor_flatten__ .* type range"):
            compiled(unit_tensor(range(1)))


if __name__ == "__main__":
    run_tests()
