# Owner(s): ["module: dynamo"]

import torch
import torch._dynamo.test_case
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


DEFAULT_GRID = Grid()


class Refined(OnGrid):
    """neg makes a grid, and sgn takes one from outside the graph."""

    @classmethod
    def wrap(cls, func, elem, grids):
        if func is aten.neg.default:
            return cls(elem, Grid(grids[0].step + 1))
        if func is aten.sgn.default:
            return cls(elem, DEFAULT_GRID)
        return cls(elem, grids[0])


def compiled(fn):
    return torch.compile(fn, backend="aot_eager", fullgraph=True)


@instantiate_parametrized_tests
class OpaqueCreatedInDispatchTests(torch._dynamo.test_case.TestCase):
    def assert_refused(self):
        return self.assertRaisesRegex(RuntimeError, r"(?is)(?=.*\bGrid\b).*opaque")

    @parametrize("requires_grad", [False, True])
    def test_output_is_refused(self, requires_grad):
        x = Refined(torch.randn(3), Grid()).requires_grad_(requires_grad)
        with self.assert_refused():
            compiled(lambda x: -x)(x)

    def test_nested_output_is_refused(self):
        x = OnGrid(Refined(torch.randn(3), Grid()), Grid())
        with self.assert_refused():
            compiled(lambda x: -x)(x)

    def test_bare_output_is_refused(self):
        x = Refined(torch.randn(3), Grid())
        with self.assert_refused():
            compiled(lambda x: (x * 2, (-x).grid))(x)

    def test_gradient_is_refused(self):
        # The output keeps the grid of x, and the gradient of y does not.
        grid = Grid()
        x, y, tangent = (Refined(torch.randn(3), grid) for _ in range(3))
        y.requires_grad_()
        with self.assert_refused():
            torch.autograd.grad(compiled(lambda x, y: x * -y)(x, y), y, tangent)

    def test_global_is_refused(self):
        with self.assert_refused():
            compiled(lambda x: x.sgn())(Refined(torch.randn(3), Grid()))

    def test_intermediate_is_allowed(self):
        x = Refined(torch.randn(3), Grid())
        out = compiled(lambda x: x * -x)(x)
        self.assertEqual(out.elem, x.elem * -x.elem)
        self.assertIs(out.grid, x.grid)


if __name__ == "__main__":
    from torch._dynamo.test_case import run_tests

    run_tests()
