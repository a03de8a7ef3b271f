# Owner(s): ["module: dynamo"]

import torch
import torch._dynamo.test_case
import torch._inductor.config
from torch._library.opaque_object import MemberType, register_opaque_type
from torch._opaque_base import OpaqueBase
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only


aten = torch.ops.aten


class Grid(OpaqueBase):
    def __init__(self, step=1):
        self.step = step


def register(cls):
    register_opaque_type(
        cls,
        typ="reference",
        guard_fn=lambda grid: [grid.step],
        members={"step": MemberType.USE_REAL},
    )


register(Grid)


class OnGrid(torch.Tensor):
    """A result lies on the grid of the first operand."""

    def __new__(cls, elem, grid):
        return torch.Tensor._make_wrapper_subclass(
            cls,
            elem.shape,
            strides=elem.stride(),
            storage_offset=elem.storage_offset(),
            dtype=elem.dtype,
            device=elem.device,
        )

    def __init__(self, elem, grid):
        self.elem = elem
        self.grid = grid

    def __repr__(self):
        return f"{type(self).__name__}({self.elem!r})"

    def __tensor_flatten__(self):
        return ["elem", "grid"], None

    @classmethod
    def __tensor_unflatten__(cls, inner, ctx, outer_size, outer_stride):
        return cls(inner["elem"], inner["grid"])

    @classmethod
    def wrap(cls, func, elem, grids):
        return cls(elem, grids[0])

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        grids = [a.grid for a in tree_leaves((args, kwargs)) if isinstance(a, cls)]
        raw_args, raw_kwargs = tree_map_only(cls, lambda a: a.elem, (args, kwargs))
        out = func(*raw_args, **raw_kwargs)
        out = tree_map_only(torch.Tensor, lambda t: cls.wrap(func, t, grids), out)
        return return_and_correct_aliasing(func, args, kwargs, out)


class OpaqueFreezingTests(torch._dynamo.test_case.TestCase):
    @torch._inductor.config.patch({"freezing": True, "cpp.vec_isa_ok": False})
    @torch.no_grad()
    def test_parameter_with_an_opaque(self):
        # Only matrix products, for which Inductor needs no C++ compiler.
        module = torch.nn.Module()
        module.before = torch.nn.Parameter(torch.randn(32, 32))
        module.weight = torch.nn.Parameter(OnGrid(torch.randn(32, 32), Grid()))
        module.after = torch.nn.Parameter(torch.randn(32, 32))

        def fn(x):
            return module.before @ x @ module.weight @ module.after

        x = torch.randn(32, 32)
        got = torch.compile(fn, fullgraph=True)(x)
        self.assertEqual(got.elem, fn(x).elem)
        self.assertIs(got.grid, module.weight.grid)


if __name__ == "__main__":
    from torch._dynamo.test_case import run_tests

    run_tests()
