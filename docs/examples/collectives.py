"""torch.func on a tensor-parallel MLP: two Gloo ranks, checked against the dense model."""

import os
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
import torch.multiprocessing as mp
from torch import Tensor, func
from torch.testing import assert_close

RANKS = 2


def dense(up: Tensor, down: Tensor, x: Tensor) -> Tensor:
    return (x @ up).tanh() @ down


def parallel(up: Tensor, down: Tensor, x: Tensor) -> Tensor:
    """Each rank has some columns of `up` and the matching rows of `down`."""
    return funcol.all_reduce(dense(up, down, x), "sum", dist.group.WORLD)


def dense_loss(up: Tensor, down: Tensor, x: Tensor) -> Tensor:
    return dense(up, down, x).square().sum()


def parallel_loss(up: Tensor, down: Tensor, x: Tensor) -> Tensor:
    # The ranks' losses add up, and every rank computes this one: take a share.
    return parallel(up, down, x).square().sum() / RANKS


def run(rank: int, store: str) -> None:
    dist.init_process_group(
        "gloo",
        store=dist.FileStore(store, RANKS),
        rank=rank,
        world_size=RANKS,
        timeout=timedelta(minutes=5),
    )
    torch.manual_seed(0)
    up, down, batch, step = (
        torch.randn(shape, dtype=torch.float64) for shape in [(3, 8), (8, 3), (5, 3), (3, 8)]
    )
    x = batch[0]
    my_up, my_step = up.chunk(RANKS, 1)[rank], step.chunk(RANKS, 1)[rank]
    my_down = down.chunk(RANKS, 0)[rank]

    def check(name: str, actual: Tensor, expected: Tensor) -> None:
        assert_close(actual, expected)
        if rank == 0:
            print(f"{name}: matches the dense model")

    check(
        "jvp",
        func.jvp(lambda up: parallel(up, my_down, x), (my_up,), (my_step,))[1],
        func.jvp(lambda up: dense(up, down, x), (up,), (step,))[1],
    )
    check(
        "jacfwd",
        func.jacfwd(parallel, argnums=2)(my_up, my_down, x),
        func.jacfwd(dense, argnums=2)(up, down, x),
    )
    my_grad, full_grad = func.grad(parallel_loss), func.grad(dense_loss)
    check(
        "per-sample gradients",
        func.vmap(my_grad, (None, None, 0))(my_up, my_down, batch),
        func.vmap(full_grad, (None, None, 0))(up, down, batch).chunk(RANKS, -1)[rank],
    )
    check(
        "Hessian-vector product",
        func.jvp(lambda up: my_grad(up, my_down, x), (my_up,), (my_step,))[1],
        func.jvp(lambda up: full_grad(up, down, x), (up,), (step,))[1].chunk(RANKS, 1)[rank],
    )
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    if sys.platform == "linux":
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        mp.spawn(run, args=(str(Path(folder, "store")),), nprocs=RANKS)
