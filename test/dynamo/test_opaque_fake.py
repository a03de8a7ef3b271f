# Owner(s): ["module: fakeTensor"]
import copy

from torch._subclasses.fake_tensor import FakeTensorMode, is_fake
from torch.testing._internal.common_utils import run_tests, TestCase
from torch.testing._internal.opaque_tensor import Unit, unit_tensor, UnitTensor


class TestFakeOpaque(TestCase):
    def test_only_registered_members(self):
        unit = FakeTensorMode().from_tensor(unit_tensor(Unit(3))).unit
        self.assertIsInstance(unit, Unit)
        self.assertEqual((unit.factor, unit.squared()), (3, 9))
        self.assertFalse(hasattr(unit, "missing"))
        self.assertTrue(unit)
        with self.assertRaisesRegex(RuntimeError, "'secret' of the opaque Unit"):
            getattr(unit, "secret", None)
        with self.assertRaisesRegex(RuntimeError, "Cannot set 'factor'"):
            unit.factor = 4

    def test_identity_is_preserved(self):
        mode, shared = FakeTensorMode(), Unit()
        x = mode.from_tensor(UnitTensor(unit_tensor(shared), Unit()))
        y = mode.from_tensor(unit_tensor(shared))
        self.assertTrue(is_fake(x))
        self.assertIs(x.elem.unit, y.unit)
        self.assertIs(copy.deepcopy(y.unit), y.unit)
        self.assertTrue(x.unit != y.unit)
        self.assertTrue(shared == y.unit)

    def test_view_keeps_its_own_opaque(self):
        view = unit_tensor(Unit(2))[1:]
        view.unit = Unit(5)
        fake = FakeTensorMode().from_tensor(view)
        self.assertEqual((fake.unit.factor, fake._base.unit.factor), (5, 2))


if __name__ == "__main__":
    run_tests()
