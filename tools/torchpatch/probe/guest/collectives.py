"""Functional collectives on two ranks, against what one process computes from both ranks' data.

A gradient is that of the sum of the ranks' losses.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import time
from typing import Any

import torch
import torch.distributed as dist

from .registry import Pair, example, outcome

with contextlib.suppress(ImportError, AttributeError):  # The examples are then unavailable.
    import torch.distributed._functional_collectives as funcol

on_two_ranks = functools.partial(example, "collectives", ranks=2)


def data(rank: int | None = None) -> torch.Tensor:
    """A rank's 2 x 2 matrix; by default, this rank's."""
    return torch.tensor([[1.0, 2.0], [3.0, 5.0]]) + 10 * (dist.get_rank() if rank is None else rank)


def all_reduce(x: torch.Tensor) -> torch.Tensor:
    return funcol.all_reduce(x, "sum", dist.group.WORLD)


def all_gather(x: torch.Tensor, dim: int = 0) -> torch.Tensor:
    return funcol.all_gather_tensor(x, dim, dist.group.WORLD)


@on_two_ranks("jvp of an autograd.Function that calls a collective")
def jvp_of_own_function() -> Pair:
    class AllReduce(torch.autograd.Function):
        forward = staticmethod(all_reduce)

        @staticmethod
        def setup_context(*_: Any) -> None:
            pass

        @staticmethod
        def jvp(_: Any, tangent: torch.Tensor) -> torch.Tensor:
            return all_reduce(tangent)

    return torch.func.jvp(AllReduce.apply, (data(),), (-data(),))[1], -data(0) - data(1)


@on_two_ranks("jvp through all_reduce")
def jvp_of_all_reduce() -> Pair:
    return torch.func.jvp(all_reduce, (data(),), (-data(),))[1], -data(0) - data(1)


@on_two_ranks("backward through all_reduce")
def backward_of_all_reduce() -> Pair:
    x = data().requires_grad_()
    (all_reduce(x) * data() + x).sum().backward()
    return x.grad, data(0) + data(1) + 1


@on_two_ranks("func.grad through all_gather")
def grad_of_all_gather() -> Pair:
    return torch.func.grad(lambda x: all_gather(x).square().sum())(data()), 4 * data()


@on_two_ranks("hessian through reduce_scatter")
def hessian_of_reduce_scatter() -> Pair:
    def loss(x: torch.Tensor) -> torch.Tensor:
        return funcol.reduce_scatter_tensor(x, "sum", 0, dist.group.WORLD).square().sum()

    # The ranks move together along each direction, so each sum of two moves twice as fast.
    return torch.func.hessian(loss)(data()[0]), 4 * torch.eye(2)


@on_two_ranks("vmap over all_gather")
def vmap_of_all_gather() -> Pair:
    return torch.func.vmap(all_gather)(data()), torch.cat([data(0), data(1)], 1)


@on_two_ranks("backward through wait() on a pending result")
def backward_of_wait() -> Pair:
    x = data().requires_grad_()
    pending = funcol.all_gather_tensor_autograd(x, 0, dist.group.WORLD)
    (pending.T.wait().sum() + x.sum()).backward()
    return x.grad, torch.full((2, 2), 3.0)


def still_pending() -> torch.Tensor:
    """A sum that rank 0 gets back before rank 1 has sent its part."""
    dist.barrier()
    time.sleep(0.3 * dist.get_rank())
    return all_reduce(data())


@on_two_ranks("a dtype cast of a pending result")
def cast_of_pending_result() -> Pair:
    with torch.inference_mode():
        return still_pending().double(), data(0) + data(1)


@on_two_ranks("deepcopy of a pending result")
def copy_of_pending_result() -> Pair:
    return copy.deepcopy(still_pending()), data(0) + data(1)


@on_two_ranks("permute_tensor of a matrix")
def permute_matrix() -> Pair:
    return funcol.permute_tensor(data(), [1, 0], dist.group.WORLD), data(1 - dist.get_rank())


@on_two_ranks("all_gather along a negative dim")
def gather_negative_dim() -> Pair:
    rows = [data(rank)[:1] for rank in (0, 1)]
    return all_gather(rows[dist.get_rank()], -1), torch.cat(rows, -1)


@on_two_ranks("all_gather refuses a dim out of range")
def gather_dim_out_of_range() -> Pair:
    return outcome(lambda: all_gather(data()[:1], -3), IndexError), "refused"


@on_two_ranks("all_gather along dim 1, compiled whole")
def gather_compiled() -> Pair:
    compiled = torch.compile(lambda x: all_gather(x, 1), backend="eager", fullgraph=True)
    return compiled(data()), torch.cat([data(0), data(1)], 1)


@on_two_ranks("reduce_scatter of the maximum")
def reduce_scatter_maximum() -> Pair:
    part = funcol.reduce_scatter_tensor(data(), "max", 0, dist.group.WORLD)
    return part + 0, data(1).chunk(2)[dist.get_rank()]


@on_two_ranks("all_reduce_ of tensors with different strides")
def all_reduce_strided() -> Pair:
    x = data().T.contiguous().T if dist.get_rank() else data()
    group: Any = dist.group.WORLD
    pending = torch.ops._c10d_functional.all_reduce_(x, "sum", group.group_name)
    return funcol.wait_tensor(pending), data(0) + data(1)


@on_two_ranks("a graph that make_fx traced from dist.all_reduce")
def traced_all_reduce() -> Pair:
    from torch.fx.experimental.proxy_tensor import make_fx

    def function(x: torch.Tensor) -> torch.Tensor:
        dist.all_reduce(x)
        return x + 0

    graph = make_fx(function)(data())
    dist.barrier()
    time.sleep(0.3 * dist.get_rank())
    return graph(data()), data(0) + data(1)
