# Owner(s): ["module: dynamo"]

import pickle
import unittest

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._subclasses.fake_tensor import FakeTensorMode, is_fake, maybe_get_fake_mode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing._internal.opaque_tensor import Unit, unit_tensor, UnitTensor


class TestOpaqueFake(TestCase):
    def test_nested(self):
        mode, x = FakeTensorMode(), UnitTensor(unit_tensor(Unit(3)), Unit(4))
        fake = mode.from_tensor(x)
        self.assertFalse(is_fake(x))
        self.assertTrue(is_fake(fake))
        self.assertIs(maybe_get_fake_mode(fake), mode)
        self.assertIsInstance(fake.unit, Unit)
        self.assertEqual((fake.unit.factor, fake.elem.unit.squared()), (4, 9))

    def test_identity_is_preserved(self):
        mode, shared = FakeTensorMode(), Unit()
        x = mode.from_tensor(UnitTensor(unit_tensor(shared), Unit()))
        y = mode.from_tensor(unit_tensor(shared))
        self.assertIs(x.elem.unit, y.unit)
        self.assertTrue(x.unit != y.unit)
        self.assertTrue(shared == y.unit)

    def test_view(self):
        mode = FakeTensorMode(shape_env=ShapeEnv())
        fake = mode.from_tensor(unit_tensor(Unit(3))[1:], static_shapes=True)
        self.assertTrue(fake._is_view())
        self.assertEqual(fake.unit.factor, 3)


@unittest.skipUnless(torch.__version__ < "2.7", "later releases refuse in other ways")
class TestRefusals(TestCase):
    def test_only_registered_members_are_offered(self):
        x = unit_tensor()
        unit = FakeTensorMode().from_tensor(x).unit
        self.assertEqual(unit.factor, 2)
        self.assertFalse(hasattr(unit, "nothing"))
        self.assertRaisesRegex(RuntimeError, "secret", hasattr, unit, "secret")
        self.assertRaisesRegex(RuntimeError, "Cannot set", setattr, unit, "factor", 3)
        self.assertRaisesRegex(TypeError, "does not define __len__", len, unit)
        self.assertRaisesRegex(TypeError, "Cannot pickle", pickle.dumps, unit)
        self.assertEqual(x.unit.factor, 2)


if __name__ == "__main__":
    run_tests()
