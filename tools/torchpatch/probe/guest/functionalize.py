"""functionalize(f) against f."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from .registry import Pair, example

functional = functools.partial(example, "functionalize")


def grid(rows: int = 2) -> torch.Tensor:
    return torch.arange(rows * 3.0).view(rows, 3).clone()


def against_eager(function: Callable[[torch.Tensor], Any]) -> Pair:
    """What is returned, and what the caller's view of the input holds afterwards."""
    x, y = grid(), grid()
    views = x.view(-1), y.view(-1)
    return (torch.func.functionalize(function)(x), views[0]), (function(y), views[1])


def operator(schema: str, kernel: Callable[..., Any]) -> Any:
    name = schema.partition("(")[0]
    torch.library.define(f"probe::{name}", schema.removeprefix(name))
    torch.library.impl(f"probe::{name}", "CompositeExplicitAutograd", kernel)
    return getattr(torch.ops.probe, name)


@functional("resize_ to the size that it has")
def resize_to_same_size() -> Pair:
    return against_eager(lambda x: (x + 1).T.resize_(3, 2))


@functional("resize_ with symbolic sizes")
def resize_symbolic() -> Pair:
    def flatten(x: torch.Tensor) -> torch.Tensor:
        return (x + 1).resize_(x.numel() - 1)

    graph = make_fx(torch.func.functionalize(flatten), tracing_mode="symbolic")(grid())
    return graph(grid(4)), flatten(grid(4))


@functional("set_ with an offset")
def set_with_offset() -> Pair:
    return against_eager(lambda x: x.new_zeros(1).set_(x + 1, 1, (2,), (3,)))


@functional("set_ on an input")
def set_on_input() -> Pair:
    return against_eager(lambda x: x.set_(-x).sum())


@functional("lift of an intermediate")
def lift_intermediate() -> Pair:
    return against_eager(lambda x: torch.ops.aten.lift(x + 1))


@functional("a custom operator with nested lists")
def nested_lists() -> Pair:
    corner = operator("corner(Tensor[][] blocks) -> Tensor", lambda blocks: blocks[0][0] * 1)

    def use(x: torch.Tensor) -> torch.Tensor:
        block = x + 1
        block[0].zero_()
        return corner([[block]]).neg_()

    return against_eager(use)


@functional("a custom operator that mutates")
def mutating_operator() -> Pair:
    def kernel(x: torch.Tensor) -> None:
        x.neg_()

    negate = operator("negate(Tensor(a!) x) -> ()", kernel)

    def use(x: torch.Tensor) -> torch.Tensor:
        negate(x[1])
        return x.sum()

    return against_eager(use)


@functional("inputs that overlap")
def overlapping_inputs() -> Pair:
    def use(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        first.neg_()
        return second + 0

    x, y = grid(3), grid(3)
    return torch.func.functionalize(use)(x[:2], x[1:]), use(y[:2], y[1:])


@functional("a write through unfold with gaps")
def write_through_unfold() -> Pair:
    return against_eager(lambda x: x.unfold(1, 1, 2).neg_().sum())


@functional("a write to a returned input")
def returned_input() -> Pair:
    x, y = grid(), grid()
    torch.func.functionalize(torch.Tensor.neg_)(x).add_(1)
    return x, y.neg_().add_(1)
