# Owner(s): ["module: dynamo"]
import torch
from torch.testing._internal.common_utils import run_tests, TestCase


class TestOpaqueRegistry(TestCase):
    def setUp(self):
        super().setUp()
        from torch._library import opaque_object
        from torch._opaque_base import OpaqueBase

        class Handle(OpaqueBase):
            pass

        self.api, self.cls = opaque_object, Handle

    def test_reference_type_and_its_subclasses(self):
        class Derived(self.cls):
            pass

        self.assertFalse(self.api.is_opaque_type(Derived))
        inlined = self.api.MemberType.INLINED
        self.api.register_opaque_type(self.cls, typ="reference", members={"f": inlined})
        for cls in (self.cls, Derived):
            self.assertTrue(self.api.is_opaque_reference_type(cls))
            self.assertFalse(self.api.is_opaque_value_type(cls))
            self.assertIs(self.api.get_member_type(cls, "f"), inlined)
            self.assertIsNone(self.api.get_member_type(cls, "g"))

    def test_later_names(self):
        from torch._custom_class_base import CustomClassBase

        class Handle(CustomClassBase):
            pass

        class Mode:
            def __eq__(self, other):
                return isinstance(other, Mode)

            def __hash__(self):
                return 0

        self.api.register_custom_class(Handle, typ="symbolic")
        self.api.register_custom_class(Mode, typ="constant")
        self.assertTrue(self.api.is_opaque_reference_type(Handle))
        self.assertTrue(self.api.is_opaque_value_type(Mode))

    def test_bad_registrations(self):
        class Plain:
            pass

        for cls, options, error, message in [
            (self.cls(), {}, TypeError, "Expected a class"),
            (int, {}, ValueError, "int cannot be opaque"),
            (torch.nn.Parameter, {}, ValueError, "Parameter cannot be opaque"),
            (Plain, {}, TypeError, "must derive from"),
            (self.cls, {"typ": "pointer"}, ValueError, "typ must be one of"),
            (self.cls, {"guard_fn": [1]}, TypeError, "must be callable"),
            (self.cls, {"members": {"f": "inlined"}}, TypeError, "MemberType"),
            (Plain, {"typ": "value"}, TypeError, "must define __eq__"),
            (Plain, {"typ": "value", "guard_fn": id}, TypeError, "no guard_fn"),
        ]:
            with self.assertRaisesRegex(error, message):
                self.api.register_opaque_type(cls, **{"typ": "reference", **options})
        self.assertFalse(self.api.is_opaque_type(self.cls))


if __name__ == "__main__":
    run_tests()
