# Owner(s): ["module: dynamo"]

import torch
import torch._dynamo.test_case
from torch._dynamo.testing import CompileCounterWithBackend
from torch._library.opaque_object import MemberType, register_opaque_type
from torch._opaque_base import OpaqueBase
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
)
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


class Regridded(OnGrid):
    """Adding across two grids costs 100."""

    @classmethod
    def wrap(cls, func, elem, grids):
        if func is aten.add.Tensor and grids[0] != grids[-1]:
            elem = elem + 100
        return cls(elem, grids[0])


def on(grid):
    return Regridded(torch.randn(3), grid)


GLOBAL = on(Grid())


@instantiate_parametrized_tests
class OpaqueAliasingTests(torch._dynamo.test_case.TestCase):
    def check(self, fn, calls, compiles):
        counter = CompileCounterWithBackend("aot_eager")
        compiled = torch.compile(fn, backend=counter, fullgraph=True)
        for args in calls:
            for got, want in zip(compiled(*args), fn(*args)):
                self.assertEqual(got.elem, want.elem)
                self.assertIs(got.grid, want.grid)
        self.assertEqual(counter.frame_count, compiles)

    def test_each_pattern_of_sharing_compiles_once(self):
        calls = []
        for pattern in 2 * ["abc", "aab", "aba", "abb", "aaa"]:
            grids = {name: Grid() for name in pattern}
            calls.append([on(grids[name]) for name in pattern])
        self.check(lambda x, y, z: (x + y, y + z, z + x), calls, compiles=5)

    @parametrize("shared_first", [False, True])
    def test_local_and_global(self, shared_first):
        calls = [[on(Grid())], [on(GLOBAL.grid)], [on(Grid())]]
        calls = calls[1:] if shared_first else calls
        self.check(lambda x: (x + GLOBAL, GLOBAL + x), calls, compiles=2)

    def test_argument_and_attribute(self):
        x = on(Grid())
        calls = [(x, Grid()), (x, x.grid), (x, Grid())]
        self.check(lambda x, grid: (Regridded(x.elem * 2, grid) + x,), calls, 2)

    def test_nested(self):
        def nest(inner, outer):
            return OnGrid(on(inner), outer)

        def fn(x, y):
            return ((x + y).elem,)

        grid = Grid()
        calls = [
            (nest(Grid(), Grid()), nest(Grid(), Grid())),
            (nest(grid, Grid()), nest(grid, Grid())),
        ]
        self.check(fn, calls, compiles=2)


if __name__ == "__main__":
    from torch._dynamo.test_case import run_tests

    run_tests()
