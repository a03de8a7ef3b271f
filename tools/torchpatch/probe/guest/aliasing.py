"""torch.compile(f) against f, where memory is shared or written."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .registry import Pair, example

compiled_example = functools.partial(example, "aliasing")
Arguments = Callable[[torch.Tensor], Sequence[Any]]


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, backend="aot_eager")


def against_eager(function: Callable[..., Any], *calls: Arguments) -> Pair:
    """What each call returns, and what the buffer that its arguments come from then holds."""

    def results(run: Callable[..., Any]) -> list[Any]:
        buffers = [torch.arange(1.0, 13.0) for _ in calls]
        return [[run(*calls[i](buffer)), buffer] for i, buffer in enumerate(buffers)]

    return results(compiled(function)), results(function)


def gradients(function: Callable[..., Any], after: Callable[..., Any] = torch.clone) -> Pair:
    def gradient(run: Callable[..., Any]) -> torch.Tensor:
        x = torch.linspace(0.3, 4, 6).view(3, 2).requires_grad_()
        return torch.autograd.grad(after(run(x)).sum(), x)[0]

    return gradient(compiled(function)), gradient(function)


def double_then_add(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a.mul_(2) + b


class Floor(torch.autograd.Function):
    """With the gradient of the identity."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: torch.Tensor) -> torch.Tensor:
        return x.floor()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Saves nothing."""

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> torch.Tensor:
        return grad


@compiled_example("inputs that overlap only on the second call")
def inputs_overlap_later() -> Pair:
    return against_eager(double_then_add, lambda x: (x[:5], x[5:10]), lambda x: (x[:5], x[2:7]))


@compiled_example("inputs that overlap at another distance on the second call")
def overlap_moves() -> Pair:
    return against_eager(double_then_add, lambda x: (x[:5], x[1:6]), lambda x: (x[:5], x[3:8]))


@compiled_example("a returned view of an input that overlaps a written one")
def view_of_merged_input() -> Pair:
    return against_eager(lambda a, b: (a.mul_(2).sum(), b[1:3]), lambda x: (x, x[6:]))


@compiled_example("a written input beside its own .data")
def input_and_its_data() -> Pair:
    return against_eager(double_then_add, lambda x: (x[:5], x.data[2:7]))


@compiled_example("a write through unfold() with gaps")
def write_through_unfold() -> Pair:
    return against_eager(lambda x: x.unfold(0, 3, 4).mul_(2).sum(), lambda x: [x])


@compiled_example("a write through as_strided() beyond an input")
def write_beyond_input() -> Pair:
    return against_eager(lambda x: x.as_strided((4,), (2,)).mul_(2).sum(), lambda x: [x[:4]])


@compiled_example("exchanging the .data of two inputs")
def exchange_data() -> Pair:
    def exchange(a: torch.Tensor, b: torch.Tensor) -> list[torch.Tensor]:
        kept = a.data
        a.data, b.data = b.data, kept
        return [kept, a, b]

    return against_eager(exchange, lambda x: (x[:6].clone(), x[6:].clone()))


@compiled_example("a write to a result that was transposed in place")
def write_to_reshaped_result() -> Pair:
    return gradients(lambda x: x.cos().t_(), lambda result: result.mul_(2))


@compiled_example("an autograd.Function's backward under vmap")
def function_under_vmap() -> Pair:
    return gradients(torch.func.vmap(lambda row: Floor.apply(row) + row))


@compiled_example("a subclass whose __getattr__ never raises")
def subclass_with_every_attribute() -> Pair:
    class Lenient(torch.Tensor):
        def __getattr__(self, name: str) -> None:
            return None

    return against_eager(lambda x: x + 1, lambda x: [x.as_subclass(Lenient)])
