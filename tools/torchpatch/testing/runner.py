"""Runs one test file to its end, starting pytest again after each crash or timeout."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments, files, process
from torchpatch.errors import Failure
from torchpatch.testing import journal
from torchpatch.testing.journal import Outcome

PLUGIN = Path(__file__).parent / "plugin" / "torchpatch_recorder.py"
# Upstream's pytest.ini and conftest.py are written for its own CI and its own pytest release.
PYTEST_OPTIONS = (
    "-p", PLUGIN.stem, "-p", "no:cacheprovider", "-p", "no:warnings", "-c", os.devnull,
    "--noconftest", "--assert=plain", "--tb=native", "--capture=sys", "-o", "xfail_strict=true",
    "--quiet",
)  # fmt: skip
IMPORT_SECONDS = 600
"""However short a test's limit is, starting and importing may take this long."""
# These change what PyTorch's tests do, and a cached result must not depend on who ran it.
_SHUT_OUT = ("PYTORCH_", "TORCH", "EXPECTTEST_", "PYTEST_", "PYTHONOPTIMIZE", "PYTHONWARNINGS")


@dataclass(frozen=True)
class Task:
    python: Path
    torch: Path
    """The folder that holds the package under test."""
    tests: Path
    file: str
    only: tuple[str, ...]
    left_out: tuple[str, ...]
    journal: Path
    timeout: float


def run_file(task: Task, kernels: Path, stop: threading.Event) -> None:
    """Complete the task's journal, unless `stop` is set first."""
    log_file = task.journal.with_suffix(".log")
    while not (before := journal.read(task.journal)).complete and not stop.is_set():
        with tempfile.TemporaryDirectory(prefix="torchpatch-", ignore_cleanup_errors=True) as name:
            orders = {"journal": str(task.journal), "ended": list(before.tests)}
            files.write_json(
                Path(name, "orders"), orders | {"only": task.only, "left_out": task.left_out}
            )
            in_use = _keep_only_kernels(kernels)
            status = _run_pytest(task, _variables(task, Path(name), kernels), log_file, stop)
            if status is not None and status >= 0:
                in_use.unlink(missing_ok=True)
        after = journal.read(task.journal)
        if stop.is_set() or after.complete:
            return
        printed = process.tail(log_file.read_bytes(), 40)
        if after.starts == before.starts:
            raise Failure(f"pytest did not start in {task.python}", printed)
        entry: dict[str, object]
        if status is None:
            entry = {"outcome": Outcome.TIMED_OUT, "timeout": task.timeout}
            cause = f"no result in {task.timeout:g} s"
        else:
            entry, cause = {"outcome": Outcome.CRASHED}, f"the process {_ending(status)}"
        entry["detail"] = f"{cause}\n{printed}"
        if after.running:
            journal.append(task.journal, event="ended", test=after.running, seconds=0, **entry)
        elif len(after.tests) == len(before.tests):
            journal.append(task.journal, event="unloaded", **entry)


def _run_pytest(
    task: Task, env: dict[str, str], log_file: Path, stop: threading.Event
) -> int | None:
    """The exit status; None if it was stopped, or wrote nothing to the journal for too long."""
    command: process.Command = [
        task.python, "-m", "pytest", *PYTEST_OPTIONS, f"--rootdir={task.tests}",
        task.tests / task.file,
    ]  # fmt: skip
    journal.append(task.journal, event="starting")
    with (
        log_file.open("wb") as sink,
        process.spawn(command, cwd=task.tests / "test", env=env, stdout=sink.fileno()) as child,
    ):
        size, since = task.journal.stat().st_size, time.monotonic()
        while not stop.is_set():
            with contextlib.suppress(subprocess.TimeoutExpired):
                return child.wait(0.2)
            if (now := task.journal.stat().st_size) != size:
                size, since = now, time.monotonic()
            elif (waited := time.monotonic() - since) > task.timeout:
                if waited > IMPORT_SECONDS or journal.read(task.journal).running:
                    break
    return None


def _variables(task: Task, scratch: Path, kernels: Path) -> dict[str, str]:
    inherited = environments.activated(task.python).items()
    env = {name: value for name, value in inherited if not name.startswith(_SHUT_OUT)}
    env.pop("CI", None)
    # Compiling PyTorch's Python files takes longer than most test files run.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    env.setdefault("PYTHONPYCACHEPREFIX", str(task.journal.parents[1] / "bytecode"))
    return env | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "torchpatch_collector",
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": os.pathsep.join([str(task.torch), str(PLUGIN.parent)]),
        "TORCHINDUCTOR_CACHE_DIR": str(kernels),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "TORCHPATCH_ORDERS": str(scratch / "orders"),
        "TORCH_EXTENSIONS_DIR": str(scratch / "extensions"),
    }


def _keep_only_kernels(cache: Path) -> Path:
    """Leave in Inductor's cache only what is named by the hash of its own source.

    Those are the folders of two letters. A cached graph would hide what a patch does to the
    compiler, and a kernel from a run that was killed may be half written: remove the
    returned marker once the run has ended by itself.
    """
    marker = cache / "in-use"
    cache.mkdir(parents=True, exist_ok=True)
    if marker.exists():
        for path in cache.glob("??/*"):
            if path.lstat().st_mtime >= marker.stat().st_mtime:
                files.remove(path)
    for path in cache.iterdir():
        if len(path.name) != 2:
            files.remove(path)
    marker.touch()
    return marker


def _ending(status: int) -> str:
    if status >= 0:
        return f"ended with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"
