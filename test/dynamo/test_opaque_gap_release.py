# Owner(s): ["module: dynamo"]

import gc
import logging
import weakref
from unittest import mock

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


def run_once(fn, requires_grad):
    x = OnGrid(torch.randn(3), Grid()).requires_grad_(requires_grad)
    out = fn(x)
    if requires_grad:
        out.backward(OnGrid(torch.ones(3), x.grid))
    return weakref.ref(x.grid)


def compiled(backend, dynamic=False):
    return torch.compile(
        lambda x: x.sin() * x, backend=backend, dynamic=dynamic, fullgraph=True
    )


@instantiate_parametrized_tests
class OpaqueReleaseTests(torch._dynamo.test_case.TestCase):
    def setUp(self):
        super().setUp()
        # pytest keeps log records, and those of the compiler refer to its graphs.
        for name in (None, "torch.__trace"):
            patch = mock.patch.object(logging.getLogger(name), "handlers", [])
            patch.start()
            self.addCleanup(patch.stop)

    @parametrize("dynamic", [False, True])
    @parametrize("requires_grad", [False, True])
    def test_traced_opaque_goes_with_the_compiled_code(self, requires_grad, dynamic):
        traced = run_once(
            compiled(CompileCounterWithBackend("aot_eager"), dynamic), requires_grad
        )
        torch._dynamo.reset()
        gc.collect()
        self.assertIsNone(traced())

    def test_later_opaque_goes_with_its_tensors(self):
        fn = compiled("aot_eager")
        run_once(fn, requires_grad=True)
        later = run_once(fn, requires_grad=True)
        gc.collect()
        self.assertIsNone(later())


if __name__ == "__main__":
    from torch._dynamo.test_case import run_tests

    run_tests()
