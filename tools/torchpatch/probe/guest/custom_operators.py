"""Operators made with torch.library, under torch.func and forward-mode AD."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from .registry import Pair, Unavailable, example

on_one_process = functools.partial(example, "custom operators")


def point() -> torch.Tensor:
    return torch.tensor([1.0, 2.0])


def operator(schema: str, kernel: Callable[..., Any], mutates: tuple[str, ...] = ()) -> Any:
    if not hasattr(torch.library, "custom_op"):
        raise Unavailable("this PyTorch has no torch.library.custom_op")
    return torch.library.custom_op("probe::op", kernel, mutates_args=mutates, schema=schema)


def save_input(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs)
    ctx.save_for_forward(*inputs)


def times_slope(ctx: Any, change: torch.Tensor) -> torch.Tensor:
    return 3 * ctx.saved_tensors[0] ** 2 * change


def cube() -> Any:
    op = operator("(Tensor x) -> Tensor", lambda x: x**3)
    op.register_autograd(times_slope, setup_context=save_input)
    return op


def right_or_refused(function: Callable[..., Any], right: list[float]) -> Pair:
    """With no forward rule, an error that says how to add one is right too."""
    try:
        return torch.func.jvp(function, (point(),), (torch.ones(2),))[1], right
    except NotImplementedError as error:
        if "register_jvp" not in str(error):
            raise
        return "refused", "refused"


@on_one_process("func.grad of an operator with a backward formula")
def grad_of_operator() -> Pair:
    op = cube()
    return torch.func.grad(lambda x: op(x).sum())(point()), [3.0, 12.0]


@on_one_process("hessian of an operator with register_jvp")
def hessian_of_operator() -> Pair:
    op = cube()
    op.register_jvp(times_slope, setup_context=save_input)
    return torch.func.hessian(lambda x: op(x).sum())(point()), [[6.0, 0.0], [0.0, 12.0]]


@on_one_process("jvp of an operator with no forward rule")
def jvp_without_rule() -> Pair:
    return right_or_refused(cube(), [3.0, 12.0])


@on_one_process("jvp of an operator with no autograd kernel")
def jvp_without_kernel() -> Pair:
    library = torch.library.Library("probe", "FRAGMENT")
    library.define("defined(Tensor x) -> Tensor")
    library.impl("defined", lambda x: x**3, "CPU")
    return right_or_refused(torch.ops.probe.defined, [3.0, 12.0])


@on_one_process("jvp through an operator that mutates its input")
def jvp_of_mutation() -> Pair:
    def triple(x: torch.Tensor) -> None:
        x.mul_(3)

    op = operator("(Tensor(a!) x) -> ()", triple, ("x",))

    def function(x: torch.Tensor) -> torch.Tensor:
        op(y := x.clone())
        return y

    return right_or_refused(function, [3.0, 3.0])
