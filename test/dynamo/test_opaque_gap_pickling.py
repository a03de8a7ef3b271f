# Owner(s): ["module: dynamo"]

import os
import tempfile
from unittest import mock

import torch
import torch._dynamo.test_case
import torch._inductor.config
from torch._dynamo.utils import counters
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


class Scaled(OnGrid):
    """mm is scaled by the step. Inductor needs no C++ compiler for addmm."""

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func is aten.mm.default:
            x, y = args
            elem = torch.addmm(x.elem, x.elem, y.elem, alpha=y.grid.step)
            return cls(elem, y.grid)
        return super().__torch_dispatch__(func, types, args, kwargs)


def on(grid):
    return Scaled(torch.randn(32, 32), grid)


def product(x, y):
    return torch.mm(x, y)


class OpaquePicklingTests(torch._dynamo.test_case.TestCase):
    def setUp(self):
        super().setUp()
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        for patch in (
            mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=folder.name),
            torch._functorch.config.patch(enable_autograd_cache=True),
            torch._inductor.config.patch(
                {"fx_graph_cache": True, "compile_threads": 1, "cpp.vec_isa_ok": False}
            ),
        ):
            patch.__enter__()
            self.addCleanup(patch.__exit__, None, None, None)

    def check(self, fn, *args, hit):
        torch._dynamo.reset()
        counters.clear()
        got, want = torch.compile(fn, fullgraph=True)(*args), fn(*args)
        self.assertEqual(got.elem, want.elem)
        self.assertIs(got.grid, want.grid)
        self.assertEqual(counters["aot_autograd"]["autograd_cache_hit"], int(hit))

    def test_opaque_inputs_are_not_pickled(self):
        pickled = []

        class Sealed(Grid):
            def __reduce_ex__(self, protocol):
                pickled.append(type(self))
                raise TypeError("cannot be pickled")

        register(Sealed)
        for hit in (False, True):
            self.check(product, on(Sealed()), on(Sealed(2)), hit=hit)
        self.assertEqual(pickled, [])


if __name__ == "__main__":
    from torch._dynamo.test_case import run_tests

    run_tests()
