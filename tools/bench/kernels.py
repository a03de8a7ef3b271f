"""A compiled wheel's speed against the official wheel's, on common work.

    python tools/bench/kernels.py --stock STOCK_PYTHON --patched PATCHED_PYTHON

Five processes of each take turns. Each piece of work runs in short bursts, of which the best
counts, since a shared machine is seldom quiet for long.
"""

# Needs: stock build

import argparse
import json
import math
import os
import subprocess
import timeit
from collections.abc import Callable

from measure import table

BURSTS, BURST_SECONDS = 15, 0.01
# Otherwise it is luck whether a process returns a large block's pages, and faults them in again.
KEEP_PAGES = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


def workloads() -> dict[str, Callable[[], object]]:
    import torch
    from torch import nn

    torch.manual_seed(0)
    square, out, small = torch.randn(1024, 1024), torch.empty(1024, 1024), torch.ones(4)
    positive = square.abs() + 1
    images, filters = torch.randn(8, 32, 56, 56), torch.randn(32, 32, 3, 3)

    def training(model: nn.Module, batch: torch.Tensor) -> Callable[[], None]:
        optimiser = torch.optim.Adam(model.parameters())

        def step() -> None:
            optimiser.zero_grad()
            model(batch).square().mean().backward()
            optimiser.step()

        return step

    mlp = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 10))
    cnn = nn.Sequential(
        nn.Conv2d(32, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(32, 8, 3)
    )
    encoder = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    return {
        "matmul, 1024 square": lambda: torch.mm(square, square, out=out),
        "convolution, 3×3 on 8×32×56×56": lambda: torch.conv2d(images, filters),
        "multiply, a million values": lambda: torch.mul(square, square, out=out),
        "sigmoid, a million values": lambda: torch.sigmoid(square, out=out),
        "tanh, a million values": lambda: torch.tanh(square, out=out),
        "gelu, a million values": lambda: torch.ops.aten.gelu.out(square, out=out),
        "log, a million values": lambda: torch.log(positive, out=out),
        "layer_norm, 64 rows": lambda: nn.functional.layer_norm(square[:64], [1024]),
        "softmax, 1024 rows": lambda: torch.softmax(square, 1, out=out),
        "sum, a million values": square.sum,
        "a small call": lambda: small + small,
        "training step, MLP": training(mlp, torch.randn(64, 256)),
        "training step, CNN": training(cnn, images),
        "training step, transformer layer": training(encoder, torch.randn(8, 64, 256)),
    }


def time_workloads() -> dict[str, float]:
    times = {}
    for name, work in workloads().items():
        work()
        calls = math.ceil(BURST_SECONDS / min(timeit.repeat(work, number=1, repeat=3)))
        times[name] = min(timeit.repeat(work, number=calls, repeat=BURSTS)) / calls
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stock", help="an interpreter with the official wheel")
    parser.add_argument("--patched", help="an interpreter with the compiled wheel")
    arguments = parser.parse_args()
    if not arguments.stock:
        print(json.dumps(time_workloads()))
        return
    rounds: dict[str, list[dict[str, float]]] = {arguments.stock: [], arguments.patched: []}
    for python in [*rounds] * 5:
        printed = subprocess.check_output([python, __file__], env=os.environ | KEEP_PAGES)
        rounds[python].append(json.loads(printed))
    rows = [["work", "official wheel", "this wheel takes"]]
    for name in rounds[arguments.stock][0]:
        stock, patched = (min(one[name] for one in times) for times in rounds.values())
        rows.append([name, f"{stock * 1e6:,.1f} µs", f"{patched / stock:.2f}×"])
    table(*rows)


if __name__ == "__main__":
    main()
