# Owner(s): ["module: dynamo"]

from torch._library import opaque_object
from torch._opaque_base import OpaqueBase
from torch.testing._internal.common_utils import run_tests, TestCase


class TestOpaqueApiNames(TestCase):
    def test_symbolic_is_reference(self):
        from torch._custom_class_base import CustomClassBase

        class Handle(CustomClassBase):
            pass

        opaque_object.register_custom_class(Handle, typ="symbolic")
        self.assertTrue(issubclass(Handle, OpaqueBase))
        self.assertTrue(opaque_object.is_opaque_reference_type(Handle))

    def test_constant_is_value(self):
        class Mode(OpaqueBase):
            def __eq__(self, other):
                return isinstance(other, Mode)

            def __hash__(self):
                return 0

            def __fx_repr__(self):
                return "Mode()", {"Mode": Mode}

        opaque_object.register_opaque_type(Mode, typ="constant")
        self.assertTrue(opaque_object.is_opaque_value_type(Mode))


if __name__ == "__main__":
    run_tests()
