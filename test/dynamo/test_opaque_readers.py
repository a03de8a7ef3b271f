# Owner(s): ["module: dynamo"]
import torch
from torch._library.opaque_object import register_opaque_type
from torch._subclasses.fake_tensor import FakeTensorMode, is_fake, maybe_get_fake_mode
from torch.testing._internal.common_utils import run_tests, TestCase
from torch.testing._internal.opaque_tensor import assert_same, unit_tensor, UnitTensor
from torch.utils._python_dispatch import transform_subclass


class Mode:
    def __eq__(self, other):
        return isinstance(other, Mode)

    def __hash__(self):
        return 0


register_opaque_type(Mode, typ="value")


class TestOpaqueReaders(TestCase):
    def test_transform_subclass(self):
        x = unit_tensor()
        doubled = transform_subclass(x, lambda _, t: t * 2)
        assert_same(doubled, UnitTensor(x.elem * 2, x.unit))

    def test_is_fake(self):
        self.assertFalse(is_fake(unit_tensor()))
        with FakeTensorMode() as mode:
            x = unit_tensor()
        self.assertTrue(is_fake(x))
        self.assertIs(maybe_get_fake_mode(x), mode)

    def test_mark_dynamic(self):
        x = unit_tensor()
        torch._dynamo.mark_dynamic(x, 0)
        self.assertEqual(x.elem._dynamo_dynamic_indices, {0})

    def test_module_conversion(self):
        x = unit_tensor()
        module = torch.nn.ParameterList([x]).double()
        assert_same(module[0].detach(), UnitTensor(x.elem.double(), x.unit))

    def test_other_attributes_are_refused(self):
        for value, message in [
            (range(1), "'unit', of type range.*register_opaque_type"),
            (Mode(), "Mode is an opaque value type"),
        ]:
            with self.assertRaisesRegex(RuntimeError, message):
                transform_subclass(unit_tensor(value), lambda _, t: t)


if __name__ == "__main__":
    run_tests()
