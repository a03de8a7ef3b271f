"""Times workloads in two long-lived interpreters that take turns under the same load."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

Ranks = list[subprocess.Popen[str]]


def answer(measurements: Mapping[str, Callable[[], float]]) -> None:
    """Be one process: answer each name on standard input with its measurement."""
    for line in sys.stdin:
        print(measurements[line.strip()](), flush=True)


@contextlib.contextmanager
def running(python: str, script: str, ranks: int) -> Iterator[Ranks]:
    environment = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    with tempfile.TemporaryDirectory() as folder:
        processes = [
            subprocess.Popen(
                [python, script, "--serve", str(rank), str(Path(folder, "store"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                text=True,
            )
            for rank in range(ranks)
        ]
        try:
            yield processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


def ask(ranks: Ranks, name: str) -> float:
    """The mean of the ranks' answers."""
    for process in ranks:
        assert process.stdin
        print(name, file=process.stdin, flush=True)
    answers = [process.stdout.readline() for process in ranks if process.stdout]
    if not all(answers):
        sys.exit(f"error: a process stopped during '{name}'")
    return statistics.mean(map(float, answers))


def compare(stock: Ranks, patched: Ranks, name: str, rounds: int) -> None:
    """Prints a row of median seconds, and the median of the rounds' ratios."""
    pairs = []
    for turn in range(rounds + 1):
        order = -1 if turn % 2 else 1
        pairs.append([ask(ranks, name) for ranks in (stock, patched)[::order]][::order])
    del pairs[0]  # Warm-up.
    before, after = (1e6 * statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = statistics.median(after / before for before, after in pairs)
    print(f"| {name} | {before:.1f} µs | {after:.1f} µs | {ratio:.2f} |", flush=True)


def options(description: str, rounds: int = 100) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--stock", required=True, help="an interpreter with the official wheel")
    parser.add_argument("--patched", required=True, help="an interpreter with the patched wheel")
    parser.add_argument("--rounds", type=int, default=rounds)
    return parser.parse_args()
