"""What the opaque patches cost a compiled subclass that has no opaques, per call.

    python tools/bench/opaque.py --stock STOCK_PYTHON --patched PATCHED_PYTHON

Each interpreter compiles the same small function of two TwoTensors with Inductor, so that the
wrappers around the graph are most of a call. The two then take turns to run short rounds. The
table has the median ratio of the CPU time of neighbouring rounds, and the ratio of the Python
instructions in one call, which noise does not affect.
"""

# Needs: stock wheel
# Quick: --rounds 2

import argparse
import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

WORKLOADS = ("inference", "forward and backward")
CALLS_PER_ROUND = 20


def make_workloads() -> dict[str, Callable[[], object]]:
    import torch
    from torch.testing._internal.two_tensor import TwoTensor

    torch.set_num_threads(1)

    def matrix() -> Any:
        return TwoTensor(torch.randn(17, 17), torch.randn(17, 17))

    def product(a: Any, b: Any) -> Any:
        return torch.mm(a, b)

    # Inductor calls ATen for a matrix product, so no C++ compiler is needed.
    compiled = torch.compile(product, fullgraph=True, options={"cpp.vec_isa_ok": False})
    x, y, tangent = matrix(), matrix(), matrix()
    weight = matrix().requires_grad_()
    return {
        "inference": lambda: compiled(x, y),
        "forward and backward": lambda: torch.autograd.grad(compiled(weight, y), weight, tangent),
    }


def count_instructions(call: Callable[[], object]) -> int:
    count = 0

    def trace(frame: FrameType, event: str, _: object) -> Any:
        nonlocal count
        frame.f_trace_opcodes = True
        count += event == "opcode"
        return trace

    sys._getframe().f_trace_opcodes = True  # Python 3.12 only reports opcodes after this.
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(None)
    return count


def time_round(call: Callable[[], object]) -> int:
    call()  # Refills the caches, which the other interpreter has just used.
    start = time.process_time_ns()
    for _ in range(CALLS_PER_ROUND):
        call()
    return time.process_time_ns() - start


def serve() -> None:
    """Answers each line `time WORKLOAD` or `count WORKLOAD` with a number."""
    with contextlib.redirect_stdout(sys.stderr):
        workloads = make_workloads()
        for call in workloads.values():
            time_round(call)
    for line in sys.stdin:
        what, name = line.strip().split(" ", 1)
        measure = time_round if what == "time" else count_instructions
        print(measure(workloads[name]), flush=True)


def ask(worker: "subprocess.Popen[str]", request: str) -> int:
    assert worker.stdin and worker.stdout
    print(request, file=worker.stdin, flush=True)
    answer = worker.stdout.readline()
    if not answer:
        sys.exit(f"error: {worker.args!r} ended without an answer")
    return int(answer)


def compare(stock_python: str, patched_python: str, rounds: int) -> None:
    def start(python: str) -> "subprocess.Popen[str]":
        command = [python, __file__, "--serve"]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    print("| call | CPU time, patched / stock | Python instructions, patched / stock |")
    print("|---|---|---|")
    with start(stock_python) as stock, start(patched_python) as patched:
        for name in WORKLOADS:
            ratios = []
            for index in range(rounds):
                order = (stock, patched) if index % 2 else (patched, stock)
                times = {worker: ask(worker, f"time {name}") for worker in order}
                ratios.append(times[patched] / times[stock])
            counts = ask(patched, f"count {name}") / ask(stock, f"count {name}")
            print(f"| {name} | {statistics.median(ratios):.3f} | {counts:.3f} |")


def main() -> None:
    if sys.argv[1:] == ["--serve"]:
        serve()
        return
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stock", required=True, help="a Python with the official wheel")
    parser.add_argument("--patched", required=True, help="a Python with the patched wheel")
    parser.add_argument("--rounds", type=int, default=300)
    args = parser.parse_args()
    compare(args.stock, args.patched, args.rounds)


if __name__ == "__main__":
    main()
