"""Runs one test file to its end in a fork of a server, and again after each crash or timeout."""

import contextlib
import json
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments, files, process
from torchpatch.errors import Failure
from torchpatch.testing import journal
from torchpatch.testing.journal import Outcome
from torchpatch.testing.tasks import Files, Runtime, Task

GUEST = Path(__file__).parent / "guest"
WARM = (
    "torch",
    "torch._dynamo",
    "torch._inductor.compile_fx",
    "torch.testing._internal.common_utils",
)
"""Imported once for all files. Where that fails, or there is a GPU, each file imports its own."""
IMPORT_SECONDS = 600
"""However short a test's limit is, starting and importing may take this long."""
_OPTIONS = ("-p", "no:cacheprovider", "--capture=sys", "-o", "xfail_strict=true", "--quiet")
# These change what PyTorch's tests do, and a cached result must not depend on who ran it.
_SHUT_OUT = ("PYTORCH_", "TORCH", "EXPECTTEST_", "PYTEST_", "PYTHONOPTIMIZE", "PYTHONWARNINGS")
_VARIABLES = {
    "CI": None,
    "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),  # Loopback.
    "OMP_NUM_THREADS": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTHONDONTWRITEBYTECODE": None,  # Without bytecode, importing torch takes thrice as long.
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


@dataclass(frozen=True)
class Server:
    control: socket.socket
    python_path: str
    folders: Mapping[Files, list[str]]
    timeout: float
    stop: threading.Event

    def run(self, task: Task, record: Path, kernels: Path) -> None:
        """Complete the task's journal, unless `stop` is set first."""
        while not (before := journal.read(record)).complete and not self.stop.is_set():
            journal.append(record, event="starting")
            in_use = _keep_only_kernels(kernels)
            with files.scratch() as scratch:
                orders = self._orders(task, scratch, kernels)
                orders |= {"journal": str(record), "ended": list(before.tests)}
                status = self._fork(orders, record)
                printed = process.tail((scratch / "log").read_bytes(), 40)
            if status is not None and status >= 0:
                in_use.unlink()
            after = journal.read(record)
            if self.stop.is_set() or after.complete:
                return
            entry: dict[str, object] = {"outcome": Outcome.CRASHED}
            if status is None:
                entry = {"outcome": Outcome.TIMED_OUT, "timeout": self.timeout}
            entry["detail"] = f"{_ending(status, self.timeout)}\n{printed}"
            if after.running is not None:
                journal.append(record, event="ended", test=after.running, **entry)
            elif len(after.tests) == len(before.tests):
                journal.append(record, event="unloaded", **entry)

    def _orders(self, task: Task, scratch: Path, kernels: Path) -> dict[str, object]:
        root, *imports = self.folders[task.files]
        (scratch / "log").touch()
        return {
            "file": os.path.join(root, task.file),
            "options": task.options and [*_OPTIONS, *task.options, f"--rootdir={root}"],
            "only": task.only,
            "left_out": task.left_out,
            "imports": imports,
            "log": str(scratch / "log"),
            "variables": {
                "PYTHONPATH": os.pathsep.join([self.python_path, *imports]),
                "TMPDIR": str(scratch),
                "TORCHINDUCTOR_CACHE_DIR": str(kernels),
                "TORCHPATCH_LENT": self.folders[task.lent][0] if task.lent else "",
                "TORCH_EXTENSIONS_DIR": str(scratch / "extensions"),
            },
        }

    def _fork(self, orders: Mapping[str, object], record: Path) -> int | None:
        """The exit status; None if it was stopped, or wrote nothing to the journal for too long."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                socket.send_fds(self.control, [b"."], [theirs.fileno()])
            ours.sendall(json.dumps(orders).encode() + b"\n")
            size, since = 0, time.monotonic()
            while not self.stop.is_set():
                if select.select([ours], [], [], 0.2)[0]:
                    return int(ours.recv(16) or -signal.SIGKILL)
                if (now := record.stat().st_size) != size:
                    size, since = now, time.monotonic()
                elif (waited := time.monotonic() - since) > self.timeout:
                    if waited > IMPORT_SECONDS or journal.read(record).running is not None:
                        break
            ours.shutdown(socket.SHUT_WR)
            ours.recv(16)
        return None


@contextlib.contextmanager
def serving(
    runtime: Runtime,
    compiler: Mapping[str, str],
    folders: Mapping[Files, list[str]],
    timeout: float,
) -> Iterator[Server]:
    inherited = (environments.clean_variables() | dict(compiler)).items()
    kept = {name: value for name, value in inherited if not name.startswith(_SHUT_OUT)}
    env = {name: one for name, one in {**kept, **_VARIABLES, **runtime.variables}.items() if one}
    env["PATH"] = os.pathsep.join([str(runtime.python.parent), env.get("PATH", os.defpath)])
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(GUEST)]))
    with files.scratch() as scratch, (scratch / "log").open("wb") as log:
        for modules in (WARM, ()) if runtime.has_torch else [()]:
            ours, theirs = socket.socketpair()
            command: process.Command = [runtime.python, GUEST / "torchpatch_server.py", *modules]
            with (
                ours,
                theirs,
                process.spawn(
                    command, cwd=scratch, env=env, stdin=theirs.fileno(), stdout=log.fileno()
                ) as child,
            ):
                theirs.close()
                if select.select([ours], [], [], IMPORT_SECONDS)[0] and ours.recv(1):
                    yield Server(ours, env["PYTHONPATH"], folders, timeout, threading.Event())
                    ours.close()
                    child.wait()
                    return
        printed = process.tail((scratch / "log").read_bytes())
        raise Failure(f"pytest did not start in {runtime.python}", printed)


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


def _ending(status: int | None, timeout: float) -> str:
    if status is None:
        return f"no result in {timeout:g} s"
    if status >= 0:
        return f"the process ended with status {status}"
    return f"the process was ended by signal {-status} ({signal.strsignal(-status)})"
