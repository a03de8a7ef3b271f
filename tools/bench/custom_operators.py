"""What a call of a custom operator costs outside forward mode and torch.func.

    python tools/bench/custom_operators.py --stock STOCK_PYTHON --patched PATCHED_PYTHON

The kernel only copies one float, so nearly all of the CPU time is dispatch.
"""

# Needs: stock wheel
# Quick: --rounds 2

import functools
import sys
import time
import timeit
from collections.abc import Callable

import _turns as turns

CALLS = 200
TIMED = ("`custom_op`", "`custom_op`, input requires grad", "`define` and `impl`")


def serve() -> None:
    import torch

    @torch.library.custom_op("bench::copy", mutates_args=())
    def copy(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    copy.register_autograd(lambda ctx, grad: grad)
    torch.library.define("bench::defined", "(Tensor x) -> Tensor")
    torch.library.impl("bench::defined", "CPU", torch.clone)
    constant, leaf = torch.ones(1), torch.ones(1, requires_grad=True)

    def least_time(op: Callable[..., object], x: torch.Tensor) -> float:
        times = timeit.repeat(lambda: op(x), timer=time.thread_time, number=CALLS, repeat=5)
        return min(times) / CALLS

    calls = [(copy, constant), (copy, leaf), (torch.ops.bench.defined.default, constant)]
    measurements = [functools.partial(least_time, *call) for call in calls]
    turns.answer(dict(zip(TIMED, measurements, strict=True)))


def main() -> None:
    if sys.argv[1:2] == ["--serve"]:
        return serve()
    args = turns.options(__doc__)
    with (
        turns.running(args.stock, __file__, 1) as stock,
        turns.running(args.patched, __file__, 1) as patched,
    ):
        print("| CPU time a call | stock | patched | ratio |\n|---|---|---|---|")
        for name in TIMED:
            turns.compare(stock, patched, name, args.rounds)


if __name__ == "__main__":
    main()
