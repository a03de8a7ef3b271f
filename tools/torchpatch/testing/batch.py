"""Runs test files and examples in an environment, each in its own process, several at once."""

import contextlib
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments, files, log, process
from torchpatch.settings import Settings
from torchpatch.testing import journal, pool, runner
from torchpatch.testing.journal import Outcome, Result
from torchpatch.testing.runtime import site_packages

TEST_SECONDS = 900
"""The limit for one test or one example."""

Results = dict[str, Result]
"""By `file::Class::name`, or by the file where it stands or falls as a whole."""


@dataclass(frozen=True)
class Item:
    file: str
    only: tuple[str, ...] = ()
    script: bool = False
    """Whether it is run as a program, and passes by its exit status."""


def run_all(
    settings: Settings, python: Path, folder: Path, items: Sequence[Item], kernels: Path
) -> Results:
    """Run each item's file, which is under `folder`. `kernels` keeps what Inductor compiles."""
    missing = Result(Outcome.MISSING, detail="a `Test:` trailer names it, but it does not exist")
    results = {item.file: missing for item in items if not (folder / item.file).is_file()}
    sizes = [(one, (folder / one.file).stat().st_size) for one in items if one.file not in results]

    def work(item: Item, cache: Path, stop: threading.Event) -> None:
        started = time.monotonic()
        some = (_run_script if item.script else _run_tests)(python, folder, item, cache, stop)
        results.update(some)
        if not stop.is_set():
            tally = journal.tally(result.outcome for result in some.values())
            log.info(f"  {item.file}: {tally} ({log.duration(time.monotonic() - started)})")

    pool.run_each(settings, sizes, kernels, work)
    return dict(sorted(results.items()))


def _run_tests(
    python: Path, folder: Path, item: Item, kernels: Path, stop: threading.Event
) -> Results:
    record = folder / "results" / f"{files.digest(item.file)}.jsonl"
    record.parent.mkdir(exist_ok=True)
    torch = site_packages(python)
    task = runner.Task(python, torch, folder, item.file, item.only, (), record, TEST_SECONDS)
    runner.run_file(task, kernels, stop)
    run = journal.read(record)
    if run.unloaded:
        return {item.file: run.unloaded}
    results = {f"{item.file}::{name}": result for name, result in run.tests.items()}
    for name in item.only:
        if not any(f"{test}::".startswith((f"{name}::", f"{name}[")) for test in run.tests):
            results[f"{item.file}::{name}"] = Result(Outcome.MISSING, detail="no such test")
    return results or {item.file: Result(Outcome.MISSING, detail="it holds no tests")}


def _run_script(
    python: Path, folder: Path, item: Item, kernels: Path, stop: threading.Event
) -> Results:
    scratch = folder / files.digest(item.file)
    scratch.mkdir()
    printed = scratch / "printed"
    env = environments.activated(python) | {"TORCHINDUCTOR_CACHE_DIR": str(scratch / "kernels")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # Without bytecode, importing torch is slow.
    deadline = time.monotonic() + TEST_SECONDS
    outcome = Outcome.TIMED_OUT
    command = [python, folder / item.file]
    with (
        printed.open("wb") as sink,
        process.spawn(command, cwd=scratch, env=env, stdout=sink.fileno()) as child,
    ):
        while outcome == Outcome.TIMED_OUT and time.monotonic() < deadline and not stop.is_set():
            with contextlib.suppress(subprocess.TimeoutExpired):
                outcome = Outcome.FAILED if child.wait(0.2) else Outcome.PASSED
    return {item.file: Result(outcome, detail=process.tail(printed.read_bytes(), 40))}
