"""What the rules cost a small all_reduce that has no derivative, and what vmap sends.

    python tools/bench/collectives.py --stock STOCK_PYTHON --patched PATCHED_PYTHON

Each interpreter runs two Gloo ranks on loopback. A round is the least CPU time that the calling
thread spent on any of its calls. That leaves out Gloo's threads and the wait for the peer, which
are noisy and would only dilute the ratio.
"""

# Needs: stock wheel
# Quick: --rounds 2

import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import _turns as turns

RANKS = 2
CALLS = 50
BATCH = 32
TIMED = (
    "`funcol.all_reduce(x) + 1`",
    "`funcol.all_reduce(x).wait()`",
    "the operator `all_reduce`",
    "the operator `all_reduce_`",
    "the operators `all_reduce_` and `wait_tensor`",
)
COUNTED = ("collectives sent by `vmap`", "collectives sent by `jacrev`")


def serve(rank: int, store: str) -> None:
    import torch
    import torch.distributed as dist
    import torch.distributed._functional_collectives as funcol

    torch.set_num_threads(1)
    dist.init_process_group("gloo", store=dist.FileStore(store, RANKS), rank=rank, world_size=RANKS)
    group: Any = dist.group.WORLD
    ops, name, x = torch.ops._c10d_functional, group.group_name, torch.zeros(BATCH)

    def total(x: torch.Tensor) -> Any:
        return funcol.all_reduce(x, "sum", group)

    def least_time(call: Callable[[], object]) -> float:
        times = []
        for _ in range(CALLS):
            started = time.thread_time()
            result = call()
            times.append(time.thread_time() - started)
            ops.wait_tensor(result)
        return min(times)

    def count(transform: Callable[..., Any]) -> float:
        before = group._get_sequence_number_for_group()
        transform(total)(x)
        return float(group._get_sequence_number_for_group() - before)

    calls: list[Callable[[], object]] = [
        lambda: total(x) + 1,
        lambda: total(x).wait(),
        lambda: ops.all_reduce.default(x, "sum", name),
        lambda: ops.all_reduce_.default(x, "sum", name),
        lambda: ops.wait_tensor.default(ops.all_reduce_.default(x, "sum", name)),
    ]
    measurements = [functools.partial(least_time, call) for call in calls]
    measurements += [functools.partial(count, f) for f in (torch.func.vmap, torch.func.jacrev)]
    turns.answer(dict(zip(TIMED + COUNTED, measurements, strict=True)))


def main() -> None:
    if sys.argv[1:2] == ["--serve"]:
        return serve(int(sys.argv[2]), sys.argv[3])
    args = turns.options(__doc__)
    with (
        turns.running(args.stock, __file__, RANKS) as stock,
        turns.running(args.patched, __file__, RANKS) as patched,
    ):
        print(f"| two Gloo ranks, {BATCH} floats | stock | patched | ratio |\n|---|---|---|---|")
        for name in TIMED:
            turns.compare(stock, patched, name, args.rounds)
        for name in COUNTED:
            print(f"| {name}, batch of {BATCH} | | {turns.ask(patched, name):.0f} | |")


if __name__ == "__main__":
    main()
