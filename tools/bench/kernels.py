"""A compiled wheel's speed against the official wheel's, on common work.

    python tools/bench/kernels.py --stock STOCK_PYTHON --patched PATCHED_PYTHON

The two take turns at short bursts of each piece of work, in three pairs of processes. A row has the
median ratio of neighbouring turns, since a shared machine's speed drifts by more than they differ.
"""

# Needs: stock build

import contextlib
import functools
import math
import os
import signal
import statistics
import sys
import timeit
from collections.abc import Callable

import _turns
from measure import table

PAIRS, BURST_SECONDS = 3, 0.005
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


def seconds_of(work: Callable[[], object]) -> float:
    calls = math.ceil(BURST_SECONDS / timeit.timeit(work, number=1))
    return min(timeit.repeat(work, number=calls, repeat=2)) / calls


def serve() -> None:
    works = workloads()
    print(*works, sep="\t", flush=True)
    _turns.answer({name: functools.partial(seconds_of, work) for name, work in works.items()})


def take_turn(side: _turns.Ranks, name: str) -> float:
    # Between its turns a process is stopped, or its OpenMP threads would spin during the other's.
    side[0].send_signal(signal.SIGCONT)
    seconds = _turns.ask(side, name)
    side[0].send_signal(signal.SIGSTOP)
    return seconds


def names_of(side: _turns.Ranks) -> list[str]:
    assert side[0].stdout
    return side[0].stdout.readline().strip().split("\t")


def main() -> None:
    if sys.argv[1:2] == ["--serve"]:
        serve()
        return
    options = _turns.options(__doc__, rounds=15)
    os.environ.update(KEEP_PAGES)
    turns: dict[str, list[list[float]]] = {}
    for _ in range(PAIRS):
        with contextlib.ExitStack() as stack:
            pythons = options.stock, options.patched
            sides = [stack.enter_context(_turns.running(one, __file__, 1)) for one in pythons]
            names, _ = map(names_of, sides)
            for name in names:
                for number in range(options.rounds):
                    order = -1 if number % 2 else 1
                    pair = [take_turn(side, name) for side in sides[::order]][::order]
                    turns.setdefault(name, []).append(pair)
    rows = [["work", "official wheel", "this wheel takes"]]
    for name, pairs in turns.items():
        official = statistics.median(stock for stock, _ in pairs)
        ratio = statistics.median(patched / stock for stock, patched in pairs)
        rows.append([name, f"{official * 1e6:,.1f} µs", f"{ratio:.2f}×"])
    table(*rows)


if __name__ == "__main__":
    main()
