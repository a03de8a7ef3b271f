"""A tensor subclass that lists an object other than a tensor in __tensor_flatten__."""

from __future__ import annotations

import functools
import gc
import operator
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .registry import Pair, example

try:
    from torch._opaque_base import OpaqueBase
except ImportError:
    OpaqueBase = object

opaque = functools.partial(example, "opaque attributes")


class Unit(OpaqueBase):
    """A unit of length, compared by identity."""

    def __init__(self, metres: float) -> None:
        self.metres = metres


class Length(torch.Tensor):
    """Adding lengths of two units converts the second, and rounds it to a whole number."""

    same_unit: Callable[..., bool] = operator.eq

    @staticmethod
    def __new__(cls: Any, number: torch.Tensor, unit: Unit) -> Any:
        return torch.Tensor._make_wrapper_subclass(cls, number.shape, strides=number.stride())

    def __init__(self, number: torch.Tensor, unit: Unit) -> None:
        self.number, self.unit = number, unit

    def __repr__(self) -> str:
        return "Length"

    def __tensor_flatten__(self) -> tuple[list[str], None]:
        return ["number", "unit"], None

    @classmethod
    def __tensor_unflatten__(cls, parts: dict[str, Any], *_: Any) -> Length:
        return cls(parts["number"], parts["unit"])

    @classmethod
    def __torch_dispatch__(cls, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        units = [one.unit for one in args if isinstance(one, Length)]
        numbers = [one.number if isinstance(one, Length) else one for one in args]
        if op is torch.ops.aten.add.Tensor and not cls.same_unit(units[0], units[-1]):
            numbers[1] = (numbers[1] * (units[-1].metres / units[0].metres)).round()
        result = op(*numbers, **(kwargs or {}))
        return pytree.tree_map_only(torch.Tensor, lambda number: cls(number, units[0]), result)


class LengthUsingIs(Length):
    same_unit = operator.is_


@functools.cache
def register_unit() -> None:
    from torch._library.opaque_object import MemberType, register_opaque_type

    members = {"metres": MemberType.USE_REAL}
    register_opaque_type(Unit, typ="reference", guard_fn=lambda one: [one.metres], members=members)


def length(unit: Unit, kind: type[Length] = Length) -> Length:
    register_unit()
    return kind(torch.tensor([0.25, 1.25]), unit)


def compiled(function: Callable[..., Any], backend: Any = "aot_eager") -> Any:
    return torch.compile(function, backend=backend, fullgraph=True)


@opaque("compile and backward keep the caller's object")
def opaque_flows_through() -> Pair:
    square = compiled(lambda x: x * x)
    square(length(Unit(1)).requires_grad_())
    x = length(Unit(1)).requires_grad_()
    y = square(x)
    y.backward(length(x.unit))
    return (y.unit is x.unit, x.grad.number), (True, [0.125, 3.125])


@opaque("two objects when compiled, one object later")
def opaque_shared_later() -> Pair:
    add, metre = compiled(lambda x, y: x + y), Unit(1)
    add(length(Unit(1)), length(Unit(1)))
    return add(length(metre), length(metre)).number, [0.5, 2.5]


@opaque("`is` on the objects in `__torch_dispatch__`")
def opaque_identity() -> Pair:
    metre = Unit(1)
    x, y = length(metre, LengthUsingIs), length(metre, LengthUsingIs)
    return compiled(lambda x, y: x * 3 + y)(x, y).number, [1, 5]


@opaque("the object is freed with a custom backend's code")
def opaque_released() -> Pair:
    def own_backend(graph: Any, inputs: Any) -> Any:
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    x = length(Unit(1)).requires_grad_()
    compiled(lambda x: x * x, own_backend)(x).backward(length(x.unit))
    unit = weakref.ref(x.unit)
    del x
    torch.compiler.reset()
    gc.collect()
    return "freed" if unit() is None else "kept alive", "freed"


@opaque("non-strict export of such a parameter")
def opaque_exported() -> Pair:
    class Ruler(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.marks = torch.nn.Parameter(length(Unit(1)))

        def forward(self, factor: torch.Tensor) -> torch.Tensor:
            return self.marks * factor

    program = torch.export.export(Ruler(), (torch.ones(2),), strict=False)
    return program.module()(torch.full((2,), 4.0)).number, [1, 5]


INCH = Unit(0.0254)


class LengthUsingInches(Length):
    @staticmethod
    def same_unit(first: Unit, second: Unit) -> bool:
        return first is INCH


@opaque("`is` against a global object in `__torch_dispatch__`")
def opaque_global_identity() -> Pair:
    x = length(INCH, LengthUsingInches)
    return compiled(lambda x: x + x)(x).number, [0.5, 2.5]


@opaque("a gradient holds the object of its tangent")
def opaque_of_the_tangent() -> Pair:
    x, tangent = length(Unit(1)).requires_grad_(), length(Unit(1))
    compiled(lambda x: x * 3)(x).backward(tangent)
    return (x.grad.unit is tangent.unit, x.grad.number), (True, [0.75, 3.75])


@opaque("the compiled function gives a tensor another object")
def opaque_assigned() -> Pair:
    def relabel_and_add(x: Length, y: Length) -> Any:
        y.unit = x.unit
        return x + y

    return compiled(relabel_and_add)(length(Unit(1)), length(Unit(2))).number, [0.5, 2.5]
