# Owner(s): ["module: dynamo"]
import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.utils import counters
from torch._inductor.utils import fresh_inductor_cache
from torch._library.opaque_object import MemberType, register_opaque_type
from torch._opaque_base import OpaqueBase
from torch.testing._internal.opaque_tensor import (
    check_against_eager,
    unit_tensor,
    UnitTensor,
)
from torch.testing._internal.two_tensor import TwoTensor


class Unguarded(OpaqueBase):
    def __init__(self, factor):
        self.factor = factor


register_opaque_type(
    Unguarded, typ="reference", members={"factor": MemberType.USE_REAL}
)


class Scaling(UnitTensor):
    """Only matrix products, for which Inductor needs no C++ compiler."""

    @classmethod
    def wrap(cls, func, out, units):
        if func is torch.ops.aten.mm.default:
            out = torch.addmm(out, out, out, alpha=units[0].factor)
        return cls(out, units[0])


def matrix(unit):
    return Scaling(torch.eye(32).roll(1, 0) / 2, unit)


def product(x, y):
    return torch.mm(x, y)


@torch._inductor.config.patch({"fx_graph_cache": True, "cpp.vec_isa_ok": False})
class TestOpaqueInductor(TestCase):
    @fresh_inductor_cache()
    @torch._functorch.config.patch(enable_autograd_cache=True)
    def test_cache_hit_with_backward(self):
        for hits in (0, 1):
            torch._dynamo.reset()
            compiled = torch.compile(product, fullgraph=True)
            for _ in range(2):
                x = unit_tensor(shape=(32, 32), requires_grad=True)
                check_against_eager(product, compiled, x, unit_tensor(shape=(32, 32)))
            self.assertEqual(counters["aot_autograd"]["autograd_cache_miss"], 1)
            self.assertEqual(counters["aot_autograd"]["autograd_cache_hit"], hits)

    @fresh_inductor_cache()
    @torch._functorch.config.patch(enable_autograd_cache=True)
    def test_cache_entry_covers_the_members_read(self):
        for factor, hits in (2, 0), (3, 0), (3, 1):
            torch._dynamo.reset()
            args = [matrix(Unguarded(factor)) for _ in range(2)]
            check_against_eager(product, torch.compile(product), *args)
            self.assertEqual(counters["aot_autograd"]["autograd_cache_hit"], hits)

    @torch._inductor.config.patch(freezing=True)
    @torch.no_grad()
    def test_freezing(self):
        module = torch.nn.Module()
        module.pair = torch.nn.Parameter(
            TwoTensor(*[torch.randn(32, 32) for _ in "ab"])
        )
        module.weight = torch.nn.Parameter(unit_tensor(shape=(32, 32)))

        def fn(x):
            return torch.mm(module.pair, x).b, torch.mm(module.weight, x)

        check_against_eager(fn, torch.compile(fn), torch.randn(32, 32))


if __name__ == "__main__":
    run_tests()
