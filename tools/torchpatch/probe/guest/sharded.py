"""Sharded models on two ranks, against the dense model."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from .registry import Pair, example, outcome

on_two_ranks = functools.partial(example, "sharded models", ranks=2)


def data(*shape: int) -> torch.Tensor:
    """The same values on every rank."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def mesh() -> Any:
    from torch.distributed.device_mesh import DeviceMesh

    return DeviceMesh("cpu", [0, 1])


def placed(tensor: torch.Tensor, dim: int | None) -> Any:
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    return distribute_tensor(tensor.clone(), mesh(), [Replicate() if dim is None else Shard(dim)])


def mlp() -> Any:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 4)).double()


def tensor_parallel() -> Any:
    from torch.distributed.tensor import parallel

    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    return parallel.parallelize_module(mlp(), mesh(), plan)


def penalise(function: Callable[..., torch.Tensor], x: torch.Tensor) -> None:
    """Backward through a loss and through its gradient by `x`."""
    loss = function(x.requires_grad_()).sin().sum()
    (slope,) = torch.autograd.grad(loss, x, create_graph=True)
    (loss + slope.square().sum()).backward()


def penalty_gradient(model: Any) -> Any:
    penalise(model, data(3, 4))
    return model[0].weight.grad


@on_two_ranks("a gradient penalty under tensor parallelism")
def penalty_under_tensor_parallelism() -> Pair:
    return penalty_gradient(tensor_parallel()).full_tensor(), penalty_gradient(mlp())


@on_two_ranks("jvp of a tensor-parallel module")
def jvp_under_tensor_parallelism() -> Pair:
    point = (data(3, 4),), (data(3, 4).cos(),)
    return torch.func.jvp(tensor_parallel(), *point)[1], torch.func.jvp(mlp(), *point)[1]


@on_two_ranks("per-sample gradients of a tensor-parallel module")
def per_sample_under_tensor_parallelism() -> Pair:
    def gradients(model: Any) -> Any:
        def loss(weight: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
            return torch.func.functional_call(model, {"0.weight": weight}, x).sin().sum()

        return torch.func.vmap(torch.func.grad(loss), (None, 0))(model[0].weight, data(3, 2, 4))

    return gradients(tensor_parallel()).full_tensor(), gradients(mlp())


@on_two_ranks("local_map under vmap")
def local_map_under_vmap() -> Pair:
    from torch.distributed.tensor import Shard, experimental

    flip = experimental.local_map(lambda x: x.flip(0), [Shard(0)], ([Shard(0)],))
    x = data(3, 4)
    return torch.func.vmap(flip)(placed(x, 1)).full_tensor(), x[:, [1, 0, 3, 2]]


@on_two_ranks("the gradient of log_softmax under loss_parallel")
def log_softmax_under_loss_parallel() -> Pair:
    from torch.distributed.tensor.parallel import loss_parallel

    x, sharded = data(3, 4).requires_grad_(), placed(data(3, 4), 1).requires_grad_()
    with loss_parallel():
        for logits in (x, sharded):
            logits.log_softmax(1).sin().sum().backward()
    return sharded.grad.full_tensor(), x.grad


@on_two_ranks("a gradient penalty through a convolution of a sharded batch")
def penalty_through_convolution() -> Pair:
    def gradient(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> Any:
        penalise(lambda x: torch.conv2d(x, weight.requires_grad_(), bias), x)
        return weight.grad

    x, weight, bias = data(2, 2, 3, 3), data(2, 2, 1, 1), data(2)
    sharded = gradient(placed(x, 0), placed(weight, None), placed(bias, None))
    return sharded.full_tensor(), gradient(x, weight, bias)


@on_two_ranks("a write to a slice of a sharded dim")
def write_to_sharded_slice() -> Pair:
    x, sharded = data(4, 2), placed(data(4, 2), 0)
    x[1:3].zero_()
    sharded[1:3].zero_()
    return sharded.full_tensor(), x


@on_two_ranks("the gradient of distributed.nn.functional's maximum")
def gradient_of_maximum() -> Pair:
    from torch.distributed.nn.functional import all_reduce

    xs = data(2, 4).requires_grad_()
    x = xs[dist.get_rank()].detach().requires_grad_()
    all_reduce(x, dist.ReduceOp.MAX).sum().backward()
    (2 * xs.amax(0)).sum().backward()
    return x.grad, xs.grad[dist.get_rank()]


@on_two_ranks("dist.all_reduce refuses a tangent")
def eager_all_reduce_of_tangent() -> Pair:
    with torch.autograd.forward_ad.dual_level():
        x = torch.autograd.forward_ad.make_dual(data(2), data(2))
        return outcome(lambda: dist.all_reduce(x), NotImplementedError), "refused"


@on_two_ranks("a loss made with jvp under DDP")
def jvp_under_ddp() -> Pair:
    dense, x = mlp(), data(3, 4)
    ddp = nn.parallel.DistributedDataParallel(copy.deepcopy(dense))
    for model in (dense, ddp) * 2:
        torch.add(*torch.func.jvp(model, (x,), (x,))).sin().sum().backward()
    return ddp.module[0].weight.grad, dense[0].weight.grad


@on_two_ranks("a gradient penalty under fully_shard")
def penalty_under_fully_shard() -> Pair:
    from torch.distributed.fsdp import fully_shard

    model = mlp()
    fully_shard(model, mesh=mesh())
    return penalty_gradient(model).full_tensor(), penalty_gradient(mlp())
