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


class Regridded(OnGrid):
    """Adding across two grids costs 100."""

    @classmethod
    def wrap(cls, func, elem, grids):
        if func is aten.add.Tensor and grids[0] is not grids[-1]:
            elem = elem + 100
        return cls(elem, grids[0])


class SingleGrid(OnGrid):
    @classmethod
    def wrap(cls, func, elem, grids):
        if any(grid is not grids[0] for grid in grids):
            raise ValueError("operands lie on different grids")
        return cls(elem, grids[0])


def compiled(fn):
    return torch.compile(fn, backend="aot_eager", fullgraph=True)


@instantiate_parametrized_tests
class OpaqueIdentityTests(torch._dynamo.test_case.TestCase):
    @parametrize("shared", [False, True])
    def test_is_in_dispatch(self, shared):
        def fn(x, y):
            return x.sin() + y

        x = Regridded(torch.randn(3), Grid())
        y = Regridded(torch.randn(3), x.grid if shared else Grid())
        self.assertEqual(compiled(fn)(x, y).elem, fn(x, y).elem)

    def test_is_in_backward(self):
        def fn(x, y):
            return x * y + x

        grid = Grid()
        x, y, tangent = (SingleGrid(torch.randn(3), grid) for _ in range(3))
        x.requires_grad_()
        (grad,) = torch.autograd.grad(compiled(fn)(x, y), x, tangent)
        self.assertEqual(grad.elem, tangent.elem * (y.elem + 1))
        self.assertIs(grad.grid, grid)

    def test_argument_is_attribute(self):
        def fn(x, grid):
            return SingleGrid(x.elem.cos(), grid) * x

        x = SingleGrid(torch.randn(3), Grid())
        out = compiled(fn)(x, x.grid)
        self.assertEqual(out.elem, x.elem.cos() * x.elem)
        self.assertIs(out.grid, x.grid)

    @parametrize("shared", [False, True])
    def test_is_in_compiled_function(self, shared):
        def fn(x, y):
            return x.elem + (1 if (x * 2).grid is y.grid else 2)

        x = OnGrid(torch.randn(3), Grid())
        y = OnGrid(torch.randn(3), x.grid if shared else Grid())
        self.assertEqual(compiled(fn)(x, y), fn(x, y))

    def test_member_changed_between_compilations(self):
        class Stepped(OnGrid):
            @classmethod
            def wrap(cls, func, elem, grids):
                if func is aten.neg.default:
                    elem = elem * grids[0].step
                return cls(elem, grids[0])

        fn = compiled(lambda x: -x)
        x = Stepped(torch.randn(3), Grid())
        for x.grid.step in (2, 3):
            self.assertEqual(fn(x).elem, x.elem * -x.grid.step)


if __name__ == "__main__":
    from torch._dynamo.test_case import run_tests

    run_tests()
