"""What the autograd rules cost a small eager all_reduce, and what vmap sends.

    python tools/bench/collectives.py --stock STOCK_PYTHON --patched PATCHED_PYTHON

Each interpreter runs two Gloo ranks on loopback, and the two pairs take turns. A round
is the least CPU time that the calling thread spent on any of its calls. That leaves out Gloo's
threads and the wait for the peer, which are noisy and would only dilute the ratio.
"""

# Needs: stock wheel
# Quick: --rounds 2

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

RANKS = 2
CALLS = 50
BATCH = 32
TIMED = {
    "use": "`all_reduce(x) + 1`",
    "wait": "`all_reduce(x).wait()`",
    "operator": "the two operators, called directly",
}
COUNTED = {"vmap": "collectives sent by `vmap`", "jacrev": "collectives sent by `jacrev`"}

Ranks = list[subprocess.Popen[str]]


def serve(rank: int, store: str) -> None:
    """Be one rank: answer each workload named on standard input with its measurement."""
    import torch
    import torch.distributed as dist
    import torch.distributed._functional_collectives as funcol

    torch.set_num_threads(1)
    dist.init_process_group("gloo", store=dist.FileStore(store, RANKS), rank=rank, world_size=RANKS)
    group: Any = dist.group.WORLD
    ops, group_name, x = torch.ops._c10d_functional, group.group_name, torch.ones(BATCH)

    def total(x: torch.Tensor) -> Any:
        return funcol.all_reduce(x, "sum", group)

    workloads: dict[str, Callable[[], object]] = {
        "use": lambda: total(x) + 1,
        "wait": lambda: total(x).wait(),
        "operator": lambda: ops.wait_tensor(ops.all_reduce(x, "sum", group_name)),
        "vmap": lambda: torch.func.vmap(total)(x),
        "jacrev": lambda: torch.func.jacrev(total)(x),
    }
    for line in sys.stdin:
        name = line.strip()
        if name in TIMED:
            times = timeit.repeat(workloads[name], timer=time.thread_time, number=1, repeat=CALLS)
            print(min(times), flush=True)
        else:
            before = group._get_sequence_number_for_group()
            workloads[name]()
            print(group._get_sequence_number_for_group() - before, flush=True)
    dist.destroy_process_group()


@contextlib.contextmanager
def running(python: str) -> Iterator[Ranks]:
    environment = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            subprocess.Popen(
                [python, __file__, "--serve", str(rank), str(Path(folder, "store"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                text=True,
            )
            for rank in range(RANKS)
        ]
        try:
            yield ranks
        finally:
            for process in ranks:
                process.kill()
                process.wait()


def measure(ranks: Ranks, name: str) -> float:
    """The mean of the ranks' answers."""
    for process in ranks:
        assert process.stdin
        print(name, file=process.stdin, flush=True)
    answers = [process.stdout.readline() for process in ranks if process.stdout]
    if not all(answers):
        sys.exit(f"error: a rank stopped during '{name}'")
    return statistics.mean(map(float, answers))


def report(stock: Ranks, patched: Ranks, rounds: int) -> None:
    print(f"| two Gloo ranks, {BATCH} floats | stock | patched | ratio |\n|---|---|---|---|")
    for name, label in TIMED.items():
        pairs = []
        for turn in range(rounds + 1):
            order = -1 if turn % 2 else 1
            pairs.append([measure(ranks, name) for ranks in (stock, patched)[::order]][::order])
        del pairs[0]  # Warm-up.
        before, after = (1e6 * statistics.median(times) for times in zip(*pairs, strict=True))
        ratio = statistics.median(after / before for before, after in pairs)
        print(f"| {label}, CPU time a call | {before:.0f} µs | {after:.0f} µs | {ratio:.2f} |")
    for name, label in COUNTED.items():
        print(f"| {label}, batch of {BATCH} | | {measure(patched, name):.0f} | |")


def main() -> None:
    if sys.argv[1:2] == ["--serve"]:
        return serve(int(sys.argv[2]), sys.argv[3])
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stock", required=True, help="an interpreter with the official wheel")
    parser.add_argument("--patched", required=True, help="an interpreter with the patched wheel")
    parser.add_argument("--rounds", type=int, default=100)
    args = parser.parse_args()
    with running(args.stock) as stock, running(args.patched) as patched:
        report(stock, patched, args.rounds)


if __name__ == "__main__":
    main()
