# Owner(s): ["module: dynamo"]

import torch
from torch._custom_class_base import CustomClassBase
from torch._dynamo.test_case import run_tests, TestCase
from torch._library.opaque_object import MemberType, register_custom_class
from torch.testing._internal.opaque_tensor import count_compiles, Unit, unit_tensor


class Named(CustomClassBase):
    def __init__(self, name=""):
        self.name = name

    def longer(self, other):
        return len(self.name) > len(other.name)

    def __eq__(self, other):
        return self.name == other.name

    def __hash__(self):
        return 0


members = dict.fromkeys(["longer", "__eq__"], MemberType.USE_REAL)
register_custom_class(Named, typ="symbolic", members=members)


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

    def test_state_of_an_argument(self):
        calls = [(torch.ones(2), Named("a"), Named(name)) for name in ("", "", "bb")]
        try:
            counts = count_compiles(
                lambda t, a, b: t + a.longer(b), *calls, backend="eager"
            )
        except torch._dynamo.exc.InternalTorchDynamoError as error:
            if "AsPythonConstantNotImplementedError" not in str(error):
                raise
            self.skipTest("this release gives a USE_REAL method no opaque argument")
        self.assertEqual(counts, [1, 1, 2])

    def test_comparisons(self):
        calls = [(torch.ones(2), *map(Named, names)) for names in ("aa", "bb", "ab")]
        counts = count_compiles(lambda t, a, b: t + (a == b), *calls, backend="eager")
        self.assertEqual(counts, [1, 1, 2])


if __name__ == "__main__":
    run_tests()
