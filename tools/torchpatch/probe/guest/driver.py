"""Imports torch once, and runs each example in forks of this process."""

from __future__ import annotations

import concurrent.futures
import contextlib
import importlib
import importlib.util
import json
import multiprocessing
import multiprocessing.connection
import os
import pkgutil
import resource
import signal
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path
from typing import Any

from .registry import EXAMPLES, Example, Unavailable, difference

# What jvp, torch.compile and make_fx would otherwise import again in every fork.
PRELOADED = (
    "torch._decomp.decompositions_for_jvp",
    "torch._dynamo.backends.debugging",
    "torch._functorch.aot_autograd",
    "torch._inductor.compile_fx",
    "torch.export._trace",
)
IDLE_SECONDS = 30.0
"""An example hangs if it is idle this long, or computes for CPU_SECONDS, on any machine."""
CPU_SECONDS = 120
PEER_SECONDS = 0.5
"""How long a rank may go on after its peer has failed."""
WORST_FIRST = ("crashes", "silently wrong", "raises", "unavailable", "hangs", "right")
WORKING = ("working", "")
FORK = multiprocessing.get_context("fork")


def attempt(example: Example, rank: int, store: str, pipe: Any) -> None:
    threading.Thread(target=report_progress, args=(pipe,), daemon=True).start()
    try:
        if example.ranks:
            join_group(rank, example.ranks, store)
        wrong = difference(*example.function())
        pipe.send(("silently wrong", wrong) if wrong else ("right", ""))
    except Unavailable as error:
        pipe.send(("unavailable", str(error)))
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        pipe.send(("raises", f"{type(error).__name__}: {first_line[:300]}"))
    signal.pause()  # Leaving would break the connection that the peer still uses.


def report_progress(pipe: Any) -> None:
    reported = time.process_time()
    while reported < CPU_SECONDS:
        time.sleep(1)
        if time.process_time() > reported + 0.5:
            reported = time.process_time()
            pipe.send(WORKING)


def join_group(rank: int, size: int, store: str) -> None:
    import torch.distributed as dist

    if not (dist.is_available() and dist.is_gloo_available()):
        raise Unavailable("this PyTorch was built without Gloo")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    try:
        dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=size)
    except RuntimeError as error:
        raise Unavailable(f"Gloo does not start here: {error}") from None


def judge(number: int) -> tuple[str, str]:
    """The verdict on one example, and its detail: the worst of its ranks'."""
    example, ranks, verdicts = EXAMPLES[number], {}, []
    with tempfile.TemporaryDirectory(dir=".") as folder:
        store = os.path.abspath(os.path.join(folder, "store"))
        for rank in range(example.ranks or 1):
            ours, theirs = FORK.Pipe()
            ranks[ours] = FORK.Process(target=attempt, args=(example, rank, store, theirs))
            ranks[ours].start()
            theirs.close()
        waiting, patience = set(ranks), IDLE_SECONDS
        while waiting and (ready := multiprocessing.connection.wait(waiting, patience)):
            for pipe in waiting.intersection(ready):
                if (heard := hear(pipe, ranks[pipe])) != WORKING:
                    waiting.remove(pipe)
                    verdicts.append(heard)
                    patience = patience if heard[0] == "right" else PEER_SECONDS
        verdicts += [("hangs", "it gave no result")] * len(waiting)
        for process in ranks.values():
            process.kill()
            process.join()
    return min(verdicts, key=lambda verdict: WORST_FIRST.index(verdict[0]))


def hear(pipe: Any, process: Any) -> tuple[str, str]:
    try:
        verdict, detail = pipe.recv()
    except EOFError:
        process.join()
        status = process.exitcode
        return "crashes", signal.Signals(-status).name if status < 0 else f"exit status {status}"
    return verdict, detail


def survey(jobs: int) -> dict[str, object]:
    found = importlib.util.find_spec("torch")
    if found is None or found.origin is None:
        return {"no_torch": True}
    import torch

    for name in PRELOADED:
        with contextlib.suppress(Exception):  # Other releases have other modules.
            importlib.import_module(name)
    for module in pkgutil.iter_modules([os.path.dirname(__file__)]):
        importlib.import_module(f".{module.name}", __package__)
    topics = [example.topic for example in EXAMPLES]
    EXAMPLES.sort(key=lambda example: topics.index(example.topic))
    with concurrent.futures.ProcessPoolExecutor(jobs, FORK) as pool:
        verdicts = list(pool.map(judge, range(len(EXAMPLES))))
    manifest = Path(found.origin).with_name("torchpatch.json")
    return {
        "version": str(torch.__version__),
        "profile": json.loads(manifest.read_text())["profile"] if manifest.exists() else None,
        "findings": [
            example.describe() | {"verdict": verdicts[number][0], "detail": verdicts[number][1]}
            for number, example in enumerate(EXAMPLES)
        ],
    }


def main(report: str, jobs: str) -> None:
    # A process with threads, or with a GPU open, cannot be forked.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", CUDA_VISIBLE_DEVICES="")
    # With these, torch.compile would run eagerly and look right.
    for name in ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE", "TORCHDYNAMO_SUPPRESS_ERRORS"):
        os.environ.pop(name, None)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("inductor")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    Path(report).write_text(json.dumps(survey(int(jobs))))
