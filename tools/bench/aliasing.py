"""What the check for overlapping inputs costs a compiled call that has none, in instructions.

    python tools/bench/aliasing.py --stock STOCK_PYTHON --patched PATCHED_PYTHON

Each interpreter compiles the same small functions with Inductor, so that the wrappers around a
graph are most of a call, and callgrind counts the calls. Needs valgrind and a C++ compiler.
"""
# Needs: stock wheel

import argparse
import gc
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

CALLS = 50
WORKLOADS = (
    "no write",
    "one of two inputs written",
    "the same, dynamic shapes",
    "the same, with backward",
    "16 of 32 inputs written",
)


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
        return torch.compile(copy, fullgraph=True, dynamic=dynamic)

    a, b, weight = torch.ones(256), torch.ones(256), torch.ones(256, requires_grad=True)
    lists = [[torch.ones(256) for _ in range(16)] for _ in range(2)]
    reader, writer, dynamic, trainer = map(compiled, (read, write, write, write), (0, 0, 1, 0))
    stepper = compiled(step)
    return [
        lambda: reader(a, b),
        lambda: writer(a, b),
        lambda: dynamic(a, b),
        lambda: torch.autograd.grad(trainer(a, weight), weight, b),
        lambda: stepper(*lists),
    ]


def serve() -> None:
    """Runs under callgrind, and leaves one dump for each workload."""
    import torch

    workloads = make_workloads()
    for call in workloads * CALLS:
        call()
    gc.disable()
    command = ["vgdb", f"--pid={os.getpid()}", "instrumentation", "on"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as request:
        while request.poll() is None:  # Valgrind answers only while the program runs.
            pass
    for call in workloads:
        call()
        torch._C._valgrind_toggle()
        for _ in range(CALLS):
            call()
        torch._C._valgrind_toggle_and_dump_stats()


def count(python: str) -> list[float]:
    """Instructions in one call of each workload."""
    env = os.environ | {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
    env |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "ATEN_CPU_CAPABILITY": "default"}
    if platform.machine() == "x86_64":
        env["TORCHINDUCTOR_CPP_MARCH"] = "x86-64"  # Valgrind has no AVX-512.
    with tempfile.TemporaryDirectory() as work:
        options = ["--instr-atstart=no", "--collect-atstart=no", f"--callgrind-out-file={work}/n"]
        command = ["valgrind", "-q", "--tool=callgrind", *options, python, __file__, "--serve"]
        subprocess.run(command, env=env, check=True, stdout=sys.stderr)
        dumps = [Path(work, f"n.{i + 1}").read_text() for i in range(len(WORKLOADS))]
    return [int(re.findall(r"^totals: (\d+)", dump, re.M)[0]) / CALLS for dump in dumps]


def main() -> None:
    if sys.argv[1:] == ["--serve"]:
        serve()
        return
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stock", required=True, help="a Python with the official wheel")
    parser.add_argument("--patched", required=True, help="a Python with the patched wheel")
    args = parser.parse_args()
    if not (shutil.which("valgrind") and shutil.which("vgdb")):
        sys.exit("error: valgrind is not installed")
    rows = zip(WORKLOADS, count(args.stock), count(args.patched), strict=True)
    print("| compiled call | instructions, stock | patched / stock |\n|---|---|---|")
    for name, stock, patched in rows:
        print(f"| {name} | {stock:,.0f} | {patched / stock:.3f} |")


if __name__ == "__main__":
    main()
