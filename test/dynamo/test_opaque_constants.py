# Owner(s): ["module: dynamo"]

import unittest

import torch
from torch._custom_class_base import CustomClassBase
from torch._dynamo.test_case import run_tests, TestCase
from torch._library.opaque_object import MemberType, register_custom_class
from torch.testing._internal.opaque_tensor import count_compiles, UnitTensor


# Dynamo has its own way with a frozen dataclass, opaque or not.
class Scale(CustomClassBase):
    def __init__(self, by):
        self.by = by

    def __eq__(self, other):
        return isinstance(other, Scale) and self.by == other.by

    def __hash__(self):
        return hash(self.by)

    def __fx_repr__(self):
        return f"Scale({self.by})", {"Scale": Scale}


register_custom_class(Scale, typ="constant", members={"by": MemberType.USE_REAL})


class Scaled(UnitTensor):
    """Has its scale in the context, and gives plain results."""

    def __tensor_flatten__(self):
        return ["elem"], self.unit

    @classmethod
    def __tensor_unflatten__(cls, inner, scale, size, stride):
        return cls(inner["elem"], scale)

    @classmethod
    def wrap(cls, func, out, scales):
        if func is torch.ops.aten.neg.default:
            return out * scales[0].by
        return cls(out, scales[0])


class TestOpaqueConstants(TestCase):
    def test_made_in_the_function(self):
        def fn(t):
            x = Scaled(t + 1, Scale(3))
            return x * 2, -x

        t = torch.randn(3)
        x, plain = torch.compile(fn, backend="aot_eager", fullgraph=True)(t)
        self.assertEqual((x.elem, plain), ((t + 1) * 2, (t + 1) * -3))
        self.assertIs(type(x.unit), Scale)
        self.assertTrue(x.unit == Scale(3))

    def test_argument_is_guarded_by_equality(self):
        def fn(t, scale):
            return -Scaled(t * scale.by, scale)

        calls = [(torch.randn(3), Scale(by)) for by in (2, 2, 3)]
        self.assertEqual(count_compiles(fn, *calls), [1, 1, 2])

    def test_returned(self):
        compiled = torch.compile(lambda t: (t + 1, Scale(3)), backend="eager")
        self.assertTrue(compiled(torch.ones(2))[1] == Scale(3))

    @unittest.skipUnless(torch.__version__ < "2.7", "later releases differ here")
    def test_assignment_is_left_to_eager_mode(self):
        def fn(t):
            scale = Scale(3)
            scale.by = 2
            return t * scale.by, scale

        out, scale = torch.compile(fn, backend="eager")(torch.ones(()))
        self.assertEqual((out.item(), scale.by), (2, 2))


if __name__ == "__main__":
    run_tests()
