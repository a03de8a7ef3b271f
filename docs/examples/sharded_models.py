"""Derivatives of a tensor-parallel transformer block: two Gloo ranks, against the dense block."""

import copy
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
import torch.nn.functional as F
from torch import Tensor, func, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

RANKS, WIDTH, HEAD = 2, 16, 4


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm1(x)
        q, k, v = (
            layer(normed).unflatten(-1, (-1, HEAD)).transpose(-2, -3)
            for layer in (self.query, self.key, self.value)
        )
        # The fused attention kernels have only a first backward, on dense tensors too.
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(-2, -3).flatten(-2))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


def per_sample_gradients(block: nn.Module, batch: Tensor) -> Iterable[Tensor]:
    def loss(params: dict[str, Tensor], x: Tensor) -> Tensor:
        return func.functional_call(block, params, x).square().mean()

    return func.vmap(func.grad(loss), (None, 0))(dict(block.named_parameters()), batch).values()


def gradient_penalty(block: nn.Module, batch: Tensor) -> Iterable[Tensor]:
    x = batch.clone().requires_grad_()
    score = block(x).tanh().sum()
    (slope,) = torch.autograd.grad(score, x, create_graph=True)
    penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
    return torch.autograd.grad(score + 10 * penalty, list(block.parameters()))


def jvp_loss(block: nn.Module, batch: Tensor) -> Iterable[Tensor]:
    """As in flow matching: the loss has the output and its derivative along a velocity."""
    velocity = batch.flip(0) - batch
    output, slope = func.jvp(block, (batch,), (velocity,))
    loss = F.mse_loss(output + 0.5 * slope, velocity)
    return torch.autograd.grad(loss, list(block.parameters()))


def run(rank: int, store: str) -> None:
    dist.init_process_group("gloo", store=dist.FileStore(store, RANKS), rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    dense, batch = Block().double(), torch.randn(3, 5, WIDTH, dtype=torch.float64)
    plan = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
    plan |= {name: RowwiseParallel() for name in ("out", "down")}
    sharded = parallelize_module(copy.deepcopy(dense), init_device_mesh("cpu", (RANKS,)), plan)

    for job in (per_sample_gradients, gradient_penalty, jvp_loss):
        gathered = [g.full_tensor() if isinstance(g, DTensor) else g for g in job(sharded, batch)]
        torch.testing.assert_close(gathered, list(job(dense, batch)))
        if rank == 0:
            print(f"{job.__name__}: matches the dense block")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    if sys.platform == "linux":
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        mp.spawn(run, args=(str(Path(folder, "store")),), nprocs=RANKS)
