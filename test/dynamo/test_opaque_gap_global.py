# Owner(s): ["module: dynamo"]

import torch
import torch._dynamo.test_case
from torch._library.opaque_object import register_opaque_type
from torch._opaque_base import OpaqueBase
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
)
from torch.utils._pytree import tree_map_only


class Zone(OpaqueBase):
    pass


register_opaque_type(Zone, typ="reference")
HOME = Zone()


class Zoned(torch.Tensor):
    """Results are doubled at home."""

    def __new__(cls, elem, zone):
        return torch.Tensor._make_wrapper_subclass(cls, elem.shape, dtype=elem.dtype)

    def __init__(self, elem, zone):
        self.elem = elem
        self.zone = zone

    def __repr__(self):
        return f"{type(self).__name__}({self.elem!r})"

    def __tensor_flatten__(self):
        return ["elem", "zone"], None

    @classmethod
    def __tensor_unflatten__(cls, inner, ctx, outer_size, outer_stride):
        return cls(inner["elem"], inner["zone"])

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        out = func(*tree_map_only(cls, lambda t: t.elem, args), **(kwargs or {}))
        doubled = func is torch.ops.aten.neg.default and args[0].at_home()
        return cls(out * 2 if doubled else out, args[0].zone)


class ByGlobal(Zoned):
    def at_home(self):
        return self.zone is HOME


class ByClassAttribute(Zoned):
    home = HOME

    def at_home(self):
        return not self.away(self.zone)

    @classmethod
    def away(cls, zone):
        return cls.home is not zone


def closing_over(home):
    return lambda zone: zone is home


CHECKS = {"home": closing_over(HOME)}


class ByTable(Zoned):
    def at_home(self):
        return CHECKS["home"](self.zone)


class Harmless(Zoned):
    def at_home(self):
        return HOME is not None and self.zone is self.zone

    def only_for_eager(self):
        return self.zone is HOME


@instantiate_parametrized_tests
class GlobalOpaqueTests(torch._dynamo.test_case.TestCase):
    def compiled(self):
        return torch.compile(lambda x: x.neg(), backend="aot_eager", fullgraph=True)

    @parametrize("cls", [ByGlobal, ByClassAttribute, ByTable], lambda cls: cls.__name__)
    def test_is_with_a_global_is_refused(self, cls):
        x = cls(torch.ones(2), HOME)
        self.assertEqual(x.neg().elem, torch.full((2,), -2.0))
        with self.assertRaisesRegex(
            Exception, "opaque Zone .* by `is`.*Use == instead"
        ):
            self.compiled()(x)

    def test_subclass_made_while_compiling(self):
        def fn(t, other):
            return ByGlobal(t, other.zone).neg()

        compiled = torch.compile(fn, backend="aot_eager", fullgraph=True)
        with self.assertRaisesRegex(Exception, "opaque Zone HOME by `is`"):
            compiled(torch.ones(2), Harmless(torch.ones(2), HOME))

    def test_other_uses_of_is_are_traced(self):
        x = Harmless(torch.ones(2), HOME)
        self.assertEqual(self.compiled()(x).elem, x.neg().elem)


if __name__ == "__main__":
    from torch._dynamo.test_case import run_tests

    run_tests()
