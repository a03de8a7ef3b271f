"""What the check for overlapping inputs costs a compiled call that has none, in instructions.

    python tools/bench/aliasing.py --stock STOCK_PYTHON --patched PATCHED_PYTHON

Each interpreter compiles the same small functions with Inductor, so that the wrappers around a
graph are most of a call. One warm call of each is then stepped through with the processor's trap
flag, which unlike callgrind does not slow the compiling down. Needs x86-64.
"""

# Needs: stock wheel
# Quick: --workloads 1

import argparse
import ctypes
import gc
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

WARM_UP_CALLS = 200
WORKLOADS = (
    "no write",
    "one of two inputs written",
    "the same, dynamic shapes",
    "the same, with backward",
    "16 of 32 inputs written",
)
COUNTER = r"""
#include <signal.h>
static volatile long steps;
static void step(int) { steps = steps + 1; }
extern "C" void start() {
  signal(SIGTRAP, step);
  steps = 0;
  asm volatile("pushfq; orq $0x100, (%rsp); popfq");
}
extern "C" long stop() {
  asm volatile("pushfq; andq $~0x100, (%rsp); popfq");
  return steps;
}
"""


def make_workloads() -> list[Callable[[], object]]:
    import torch

    def read(a: Any, b: Any) -> Any:
        return a * b

    def write(a: Any, b: Any) -> Any:
        return a.neg_() * b

    def step(weights: Any, grads: Any) -> None:
        for weight, grad in zip(weights, grads):  # noqa: B905 (PyTorch 2.6 runs on Python 3.9)
            weight.sub_(grad)

    def compiled(fn: Callable[..., Any], dynamic: bool = False) -> Any:
        # A copy of the code has a cache of its own.
        copy = type(fn)(fn.__code__.replace(), fn.__globals__)  # type: ignore[call-arg]
        return torch.compile(copy, dynamic=dynamic, options={"cpp.vec_isa_ok": False})

    a, b, weight = torch.ones(16), torch.ones(16), torch.ones(16, requires_grad=True)
    lists = [[torch.ones(16) for _ in range(16)] for _ in range(2)]
    reader, writer, trainer, stepper = map(compiled, (read, write, write, step))
    dynamic = compiled(write, dynamic=True)
    return [
        lambda: reader(a, b),
        lambda: writer(a, b),
        lambda: dynamic(a, b),
        lambda: torch.autograd.grad(trainer(a, weight), weight, b),
        lambda: stepper(*lists),
    ]


def serve(library: str, workloads: int) -> None:
    """Prints the instructions in one call of each workload."""
    counter = ctypes.PyDLL(library)

    def instructions(call: Callable[[], object]) -> int:
        for _ in range(WARM_UP_CALLS):
            call()
        counter.start()
        call()
        return int(counter.stop())

    gc.disable()
    overhead = min(instructions(lambda: None) for _ in range(20))
    for call in make_workloads()[:workloads]:
        print(instructions(call) - overhead, flush=True)


def count(python: str, workloads: int) -> list[int]:
    env = os.environ | {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
    env |= {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
    with tempfile.TemporaryDirectory() as work:
        library = Path(work, "counter.so")
        build = ["c++", "-xc++", "-", "-shared", "-fPIC", "-mno-red-zone", "-o", str(library)]
        subprocess.run(build, input=COUNTER, text=True, check=True)
        command = [python, __file__, "--serve", str(library), str(workloads)]
        printed = subprocess.check_output(command, env=env)
    return [int(word) for word in printed.split()]


def main() -> None:
    if sys.argv[1:2] == ["--serve"]:
        serve(sys.argv[2], int(sys.argv[3]))
        return
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stock", required=True, help="a Python with the official wheel")
    parser.add_argument("--patched", required=True, help="a Python with the patched wheel")
    parser.add_argument("--workloads", type=int, default=len(WORKLOADS), help="how many to run")
    args = parser.parse_args()
    if platform.machine() != "x86_64":
        sys.exit("error: this benchmark counts instructions on x86-64 only")
    counts = (count(python, args.workloads) for python in (args.stock, args.patched))
    rows = zip(WORKLOADS[: args.workloads], *counts, strict=True)
    print("| compiled call | instructions, stock | patched / stock |\n|---|---|---|")
    for name, stock, patched in rows:
        print(f"| {name} | {stock:,} | {patched / stock:.3f} |")


if __name__ == "__main__":
    main()
