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


class NamedGrid(OpaqueBase):
    """Equal by name, whatever the step."""

    def __init__(self, name, step=1):
        self.name = name
        self.step = step

    def __eq__(self, other):
        return isinstance(other, NamedGrid) and self.name == other.name

    def __hash__(self):
        return hash(self.name)


register(NamedGrid)


def on(grid):
    return OnGrid(torch.randn(3), grid)


def compiled(fn):
    return torch.compile(fn, backend="aot_eager", fullgraph=True)


@instantiate_parametrized_tests
class OpaqueTangentTests(torch._dynamo.test_case.TestCase):
    def assert_refused(self):
        return self.assertRaisesRegex(RuntimeError, r"(?is)(?=.*Grid\b).*opaque")

    def test_grid_of_the_output(self):
        fn = compiled(torch.sin)
        xs = [on(Grid()).requires_grad_() for _ in range(2)]
        for x, out in [(x, fn(x)) for x in xs]:
            tangent = on(x.grid)
            (grad,) = torch.autograd.grad(out, x, tangent)
            self.assertEqual(grad.elem, tangent.elem * x.elem.cos())
            self.assertIs(grad.grid, x.grid)

    @parametrize("step", [1, 2])
    def test_another_grid_is_refused(self, step):
        x = on(Grid()).requires_grad_()
        out = compiled(torch.sin)(x)
        with self.assert_refused():
            torch.autograd.grad(out, x, on(Grid(step)))

    def test_grid_of_another_output_is_refused(self):
        x, y = on(Grid()).requires_grad_(), on(Grid()).requires_grad_()
        outs = compiled(lambda x, y: (x.sin(), y.cos()))(x, y)
        with self.assert_refused():
            torch.autograd.grad(outs, (x, y), (on(y.grid), on(x.grid)))

    def test_outputs_without_a_tangent_are_passed_over(self):
        x, y = on(Grid()), on(Grid()).requires_grad_()
        out = compiled(lambda x, y: (x.sin(), x.elem * 2, y * 3))(x, y)[2]
        tangent = on(y.grid)
        (grad,) = torch.autograd.grad(out, y, tangent)
        self.assertEqual(grad.elem, tangent.elem * 3)
        self.assertIs(grad.grid, y.grid)

    def test_nested_grid_is_refused(self):
        x = OnGrid(on(Grid()), Grid()).requires_grad_()
        out = compiled(torch.sin)(x)
        with self.assert_refused():
            torch.autograd.grad(out, x, OnGrid(on(Grid()), x.grid))

    def test_equal_grid_is_accepted(self):
        x = on(NamedGrid("a")).requires_grad_()
        tangent = on(NamedGrid("a"))
        (grad,) = torch.autograd.grad(compiled(torch.sin)(x), x, tangent)
        self.assertEqual(grad.elem, tangent.elem * x.elem.cos())
        self.assertTrue(grad.grid == tangent.grid)

    def test_equal_grid_with_other_guarded_values_is_refused(self):
        x = on(NamedGrid("a")).requires_grad_()
        out = compiled(torch.sin)(x)
        with self.assert_refused():
            torch.autograd.grad(out, x, on(NamedGrid("a", step=2)))


if __name__ == "__main__":
    from torch._dynamo.test_case import run_tests

    run_tests()
