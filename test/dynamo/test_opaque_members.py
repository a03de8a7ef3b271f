# Owner(s): ["module: dynamo"]

import contextlib
import unittest

import torch
from torch._custom_class_base import CustomClassBase
from torch._dynamo.test_case import run_tests, TestCase
from torch._library.opaque_object import MemberType, register_custom_class
from torch.testing._internal.opaque_tensor import count_compiles, Unit, unit_tensor


class Counter(CustomClassBase):
    def __init__(self, name=""):
        self.name, self.issued = name, []

    def issue(self):
        self.issued.append(None)
        return 1

    def __eq__(self, other):
        return self.name == other.name

    def __hash__(self):
        return 0


members = dict.fromkeys(["issue", "__eq__"], MemberType.USE_REAL)
register_custom_class(Counter, typ="symbolic", members=members)


class TestOpaqueMembers(TestCase):
    def test_state_that_guard_fn_leaves_out(self):
        for fn in (
            lambda x, unit: x * unit.shifted(),
            lambda x, unit: x * (x + 1).unit.shifted(),
            lambda x, unit: x * (x + 1).unit.offset,
        ):
            units = [Unit(offset=offset) for offset in (1, 1, 2)]
            calls = [(unit_tensor(unit), unit) for unit in units]
            self.assertEqual(count_compiles(fn, *calls, backend="eager"), [1, 1, 2])

    def test_state_that_is_not_read_does_not_recompile(self):
        calls = [(torch.ones(2), Unit(offset=offset)) for offset in (1, 2)]
        counts = count_compiles(lambda t, u: t * u.squared(), *calls, backend="eager")
        self.assertEqual(counts, [1, 1])

    def test_comparisons(self):
        calls = [(torch.ones(2), *map(Counter, names)) for names in ("aa", "bb", "ab")]
        counts = count_compiles(lambda t, a, b: t + (a == b), *calls, backend="eager")
        self.assertEqual(counts, [1, 1, 2])

    @unittest.skipIf(
        hasattr(torch._library.opaque_object, "is_custom_class"),
        "this release means a USE_REAL method to fill the caches of the real object",
    )
    def test_tracing_leaves_the_object_alone(self):
        def backend(gm, example_inputs):
            raise ZeroDivisionError

        counter = Counter()
        compiled, runs = torch.compile(lambda t, c: t + c.issue(), backend=backend), 0
        # The function runs once if Dynamo leaves it alone, and otherwise not at all.
        with contextlib.suppress(torch._dynamo.exc.BackendCompilerFailed):
            compiled(torch.ones(2), counter)
            runs = 1
        self.assertEqual(len(counter.issued), runs)


if __name__ == "__main__":
    run_tests()
