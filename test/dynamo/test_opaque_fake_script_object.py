# Owner(s): ["module: dynamo"]

from torch._library.fake_class_registry import maybe_to_fake_obj
from torch._library.opaque_object import MemberType, register_opaque_type
from torch._opaque_base import OpaqueBase
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import run_tests, TestCase


class Named(OpaqueBase):
    def __init__(self, name):
        self.name = name

    def __eq__(self, other):
        return self.name == other.name

    def __hash__(self):
        return hash(self.name)


register_opaque_type(Named, typ="reference", members={"name": MemberType.USE_REAL})


def fake(obj):
    return maybe_to_fake_obj(None, obj)


class TestFakeReferenceOpaque(TestCase):
    def test_one_wrapper_and_no_copy(self):
        obj = Named("a")
        wrapper = fake(obj)
        self.assertIs(wrapper.real_obj, obj)
        obj.name = "b"
        self.assertIs(fake(obj), wrapper)
        self.assertEqual(wrapper.name, "b")

    def test_equality_and_hash(self):
        first, second, other = (fake(Named(name)) for name in "aab")
        self.assertIsNot(first, second)
        self.assertTrue(first == second)
        self.assertTrue(first != other)
        self.assertEqual(len({first, second, other}), 2)

    def test_equal_inputs_keep_their_own_nodes(self):
        args = Named("a"), Named("a")
        swap = make_fx(lambda a, b: (b, a), tracing_mode="fake")(*args)
        self.assertEqual([id(obj) for obj in swap(*args)], [id(args[1]), id(args[0])])


if __name__ == "__main__":
    run_tests()
