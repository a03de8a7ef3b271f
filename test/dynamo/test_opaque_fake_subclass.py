# Owner(s): ["module: dynamo"]

from torch._subclasses.fake_tensor import FakeTensorMode, is_fake, maybe_get_fake_mode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing._internal.common_utils import run_tests, TestCase
from torch.testing._internal.opaque_tensor import Unit, unit_tensor, UnitTensor


class TestOpaqueFakeSubclass(TestCase):
    def test_nested(self):
        mode, x = FakeTensorMode(), UnitTensor(unit_tensor(), Unit())
        fake = mode.from_tensor(x)
        self.assertFalse(is_fake(x))
        self.assertTrue(is_fake(fake))
        self.assertIs(maybe_get_fake_mode(fake), mode)
        self.assertIs(fake.unit, x.unit)
        self.assertIs(fake.elem.unit, x.elem.unit)

    def test_view(self):
        view = unit_tensor()[1:]
        mode = FakeTensorMode(shape_env=ShapeEnv())
        fake = mode.from_tensor(view, static_shapes=True)
        self.assertTrue(fake._is_view())
        self.assertIs(fake.unit, view.unit)

    def test_other_attributes_are_refused(self):
        with self.assertRaisesRegex(RuntimeError, "__tensor_flatten__ .* range"):
            FakeTensorMode().from_tensor(unit_tensor(range(1)))


if __name__ == "__main__":
    run_tests()
