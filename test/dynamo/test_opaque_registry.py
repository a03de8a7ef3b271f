# Owner(s): ["module: dynamo"]

import unittest

import torch
from torch._dynamo.test_case import run_tests, TestCase


class TestOpaqueRegistry(TestCase):
    def setUp(self):
        super().setUp()
        from torch._custom_class_base import CustomClassBase
        from torch._library import opaque_object

        class Handle(CustomClassBase):
            pass

        class Mode(CustomClassBase):
            def __eq__(self, other):
                return isinstance(other, Mode)

            def __hash__(self):
                return 0

            def __fx_repr__(self):
                return "Mode()", {"Mode": Mode}

        # A name can be registered only once.
        for cls in (Handle, Mode):
            cls.__qualname__ += self._testMethodName
        self.api, self.handle, self.mode = opaque_object, Handle, Mode

    def check(self, register, symbolic, constant):
        inlined = self.api.MemberType.INLINED
        register(self.handle, typ=symbolic, members={"f": inlined})
        register(self.mode, typ=constant)
        for cls, is_symbolic in (self.handle, True), (self.mode, False):
            self.assertEqual(self.api.is_opaque_symbolic_type(cls), is_symbolic)
            self.assertEqual(self.api.is_opaque_constant_type(cls), not is_symbolic)
        self.assertIs(self.api.get_member_type(self.handle, "f"), inlined)
        self.assertIsNone(self.api.get_member_type(self.handle, "g"))

    def test_names(self):
        self.check(self.api.register_custom_class, "symbolic", "constant")

    def test_earlier_names(self):
        from torch._opaque_base import OpaqueBase

        self.assertTrue(issubclass(self.handle, OpaqueBase))
        self.check(self.api.register_opaque_type, "reference", "value")

    def test_bad_registrations(self):
        class Plain:
            pass

        for cls, options, message in [
            (int, {}, "int"),
            (Plain, {}, "must (derive|subclass)"),
            (self.handle, {"typ": "pointer"}, "pointer"),
            (self.handle, {"typ": "constant"}, "__eq__"),
            (self.mode, {"typ": "constant", "guard_fn": id}, "guard_fn"),
        ]:
            errors = TypeError, ValueError, AssertionError
            with self.assertRaisesRegex(errors, message):
                self.api.register_custom_class(cls, **{"typ": "symbolic", **options})
        self.assertFalse(self.api.is_opaque_symbolic_type(self.handle))

    @unittest.skipUnless(torch.__version__ < "2.7", "later releases check less")
    def test_bad_arguments(self):
        register = self.api.register_custom_class
        for cls, options, message in [
            (self.handle(), {}, "Expected a class"),
            (self.handle, {"members": {"f": "inlined"}}, "Expected a MemberType"),
            (self.handle, {"guard_fn": []}, "must be callable"),
        ]:
            with self.assertRaisesRegex(TypeError, message):
                register(cls, typ="symbolic", **options)
        torch.utils._pytree.register_pytree_node(self.mode, id, id)
        with self.assertRaisesRegex(ValueError, "pytree node"):
            register(self.mode, typ="constant")


if __name__ == "__main__":
    run_tests()
