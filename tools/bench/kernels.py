"""A compiled wheel's speed against the official wheel's, on common work.

    python tools/bench/kernels.py --stock STOCK_PYTHON --patched PATCHED_PYTHON

The two interpreters take turns, and each piece of work counts by its best round.
"""

import argparse
import json
import subprocess
import timeit
from collections.abc import Callable

from measure import table


def workloads() -> dict[str, Callable[[], object]]:
    import torch

    square, images, filters = (
        torch.randn(1024, 1024),
        torch.randn(8, 32, 56, 56),
        torch.randn(32, 32, 3, 3),
    )
    small, batch = torch.ones(4), torch.randn(64, 256)
    model = torch.nn.Sequential(
        torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10)
    )
    optimiser = torch.optim.Adam(model.parameters())

    def training_step() -> None:
        optimiser.zero_grad()
        model(batch).square().mean().backward()
        optimiser.step()

    return {
        "matmul, 1024 square": lambda: square @ square,
        "convolution, 3×3 on 8×32×56×56": lambda: torch.conv2d(images, filters),
        "elementwise, a million values": lambda: square.sigmoid() * square,
        "a small call": lambda: small + small,
        "training step of a small MLP": training_step,
    }


def time_workloads() -> dict[str, float]:
    times = {}
    for name, work in workloads().items():
        work()
        calls, seconds = timeit.Timer(work).autorange()
        times[name] = seconds / calls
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
    for python in [*rounds] * 3:
        rounds[python].append(json.loads(subprocess.check_output([python, __file__])))
    rows = [["work", "official wheel", "this wheel takes"]]
    for name in rounds[arguments.stock][0]:
        stock, patched = (min(one[name] for one in times) for times in rounds.values())
        rows.append([name, f"{stock * 1e6:,.1f} µs", f"{patched / stock:.2f}×"])
    table(*rows)


if __name__ == "__main__":
    main()
