"""An object with __torch_function__ that is not a tensor, in the arguments of native functions."""

from __future__ import annotations

import functools
from typing import Any

import torch

from .registry import Pair, example, outcome

override = functools.partial(example, "`__torch_function__`")
TAKEN = "the override ran"


class Symbol:
    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> str:
        return TAKEN


@override("in place of an int, a bool or a dtype")
def override_of_scalar() -> Pair:
    x = torch.eye(3)
    return [x.triu(Symbol()), x.mean(0, Symbol()), x.prod(dtype=Symbol())], [TAKEN] * 3


@override("on a subclass of int")
def override_of_int_subclass() -> Pair:
    class Axis(Symbol, int):
        pass

    return torch.eye(2).unsqueeze(Axis(0)), TAKEN


@override("late in a list of sizes")
def override_in_list() -> Pair:
    x = torch.eye(3)
    return [x.expand([3, Symbol()]), x.repeat(1, 1, Symbol())], [TAKEN] * 2


@override("in a list given to torch.ops")
def override_in_operator_list() -> Pair:
    return torch.ops.aten.permute(torch.eye(3), [0, Symbol()]), TAKEN


@override("as the bound of a slice")
def override_in_slice() -> Pair:
    return torch.eye(3)[1 : Symbol()], TAKEN


@override("refused where it cannot dispatch")
def override_never_misread() -> Pair:
    calls = (
        lambda: torch.frombuffer(bytearray(4), dtype=torch.uint8, requires_grad=Symbol()),
        lambda: torch.eye(3).new_tensor([1], requires_grad=Symbol()),
        lambda: torch.eye(3).new_tensor([1], dtype=Symbol()),
    )
    return [outcome(call, TypeError) for call in calls], ["refused"] * 3


@override("the weight of l1_loss under a mode")
def weight_under_a_mode() -> Pair:
    x, y, weight = torch.arange(3.0), torch.zeros(3), torch.eye(3)[2]
    with torch.device("cpu"):
        loss = torch.nn.functional.l1_loss(x, y, weight=weight)
    return loss, torch.nn.functional.l1_loss(x, y, weight=weight)
