"""What the derivative rules cost an ordinary tensor-parallel step, and what vmap sends.

    python tools/bench/tensor_parallel.py --stock STOCK_PYTHON --patched PATCHED_PYTHON

Each interpreter is one rank of a fake group of two, which sends nothing, and the model is tiny.
So the step is nearly all Python, and the ratio is the worst that a real model can see. The
interpreters take turns, and a round is the least CPU time of any of its steps. The count of
function calls from Python is there because it is the same on a busy machine.
"""

# Needs: stock wheel
# Quick: --rounds 2

import argparse
import contextlib
import cProfile
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator

STEPS = 10
BATCH = 32
TIMED = {"mlp": "column- and row-parallel MLP", "loss": "the same with `loss_parallel`"}


def serve() -> None:
    """Answer each workload named on standard input with its measurement."""
    import torch
    from torch import nn
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import debug, parallel
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.set_num_threads(1)
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    mlp = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 16))
    head = nn.Linear(16, 64)
    parallel.parallelize_module(mlp, mesh, plan)
    parallel.parallelize_module(head, mesh, parallel.ColwiseParallel(use_local_output=False))
    optimizer = torch.optim.SGD([*mlp.parameters(), *head.parameters()], lr=0)
    x, target = torch.ones(BATCH, 16, requires_grad=True), torch.arange(BATCH)

    def mlp_step() -> None:
        mlp(x).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    def loss_step() -> None:
        with parallel.loss_parallel():
            nn.functional.cross_entropy(head(mlp(x)), target).backward()
        optimizer.step()
        optimizer.zero_grad()

    for line in sys.stdin:
        unit, name = line.split()
        step = {"mlp": mlp_step, "loss": loss_step}[name]
        if unit == "collectives":
            with debug.CommDebugMode() as comms:
                torch.func.vmap(mlp)(x)
            print(comms.get_total_counts(), flush=True)
        elif unit == "calls":
            with cProfile.Profile() as profile:
                step()
            print(sum(entry.callcount for entry in profile.getstats()), flush=True)
        else:
            print(min(timeit.repeat(step, timer=time.thread_time, number=1, repeat=STEPS)))
            sys.stdout.flush()


@contextlib.contextmanager
def running(python: str) -> Iterator[subprocess.Popen[str]]:
    environment = os.environ | {"PYTHONHASHSEED": "0"}
    command, pipe = [python, __file__, "--serve"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True) as process:
        yield process


def measure(process: subprocess.Popen[str], name: str) -> float:
    assert process.stdin and process.stdout
    print(name, file=process.stdin, flush=True)
    return float(process.stdout.readline() or sys.exit(f"error: '{name}' failed"))


def main() -> None:
    if sys.argv[1:] == ["--serve"]:
        return serve()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stock", required=True, help="an interpreter with the official wheel")
    parser.add_argument("--patched", required=True, help="an interpreter with the patched wheel")
    parser.add_argument("--rounds", type=int, default=100)
    args = parser.parse_args()

    with running(args.stock) as stock, running(args.patched) as patched:
        print("| a training step | stock | patched | ratio |\n|---|---|---|---|")
        for name, label in TIMED.items():
            pairs = []
            for turn in range(args.rounds + 1):
                order = -1 if turn % 2 else 1
                turns = (stock, patched)[::order]
                pairs.append([measure(p, f"time {name}") for p in turns][::order])
            del pairs[0]  # Warm-up.
            before, after = (1e6 * statistics.median(times) for times in zip(*pairs, strict=True))
            ratio = statistics.median(after / before for before, after in pairs)
            print(f"| {label}, CPU time | {before:.0f} µs | {after:.0f} µs | {ratio:.3f} |")
            before, after = (measure(process, f"calls {name}") for process in (stock, patched))
            print(f"| {label}, calls | {before:.0f} | {after:.0f} | {after / before:.3f} |")
        sent = measure(patched, "collectives mlp")
        print(f"| collectives sent by `vmap` of the MLP, batch of {BATCH} | | {sent:.0f} | |")


if __name__ == "__main__":
    main()
