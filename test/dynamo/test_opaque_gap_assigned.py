# Owner(s): ["module: dynamo"]

import torch
import torch._dynamo.test_case
from torch._dynamo.exc import Unsupported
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


def move_input(x, grid):
    x.grid = grid
    return x * 2


def move_intermediate(x, grid):
    y = x + 1
    y.grid = grid
    return y * 2


class OpaqueAssignedTests(torch._dynamo.test_case.TestCase):
    def test_later_operators_see_the_new_grid(self):
        for fn in (move_input, move_intermediate):
            x, grid = OnGrid(torch.randn(3), Grid()), Grid()
            self.assertIs(torch.compile(fn, backend="aot_eager")(x, grid).grid, grid)

    def test_graph_break_says_why(self):
        compiled = torch.compile(move_input, backend="eager", fullgraph=True)
        with self.assertRaisesRegex(Unsupported, "opaque attribute"):
            compiled(OnGrid(torch.randn(3), Grid()), Grid())


if __name__ == "__main__":
    from torch._dynamo.test_case import run_tests

    run_tests()
