"""Runs processes."""

import contextlib
import os
import shlex
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from torchpatch import log
from torchpatch.errors import Failure

Command = Sequence[str | Path]
Result = subprocess.CompletedProcess[bytes]
TIMED_OUT = 124


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    check: bool = True,
) -> Result:
    """Run a short command and capture what it prints."""
    with _starting(command):
        result = subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True)
    if check and result.returncode:
        raise failed(command, result.stderr or result.stdout)
    return result


def output(
    command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    return os.fsdecode(run(command, cwd=cwd, env=env).stdout).strip()


def passthrough(
    command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> int:
    """Run a command whose output is meant for the user, and return its exit status."""
    with spawn(command, cwd=cwd, env=env) as child:
        return child.wait()


def logged(
    command: Command,
    log_file: Path,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> int:
    """Append a command's output to `log_file`; return its exit status, or TIMED_OUT."""
    with (
        log_file.open("ab") as sink,
        spawn(command, cwd=cwd, env=env, stdout=sink.fileno()) as child,
    ):
        try:
            return child.wait(timeout)
        except subprocess.TimeoutExpired:
            return TIMED_OUT


@contextlib.contextmanager
def spawn(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: int = subprocess.DEVNULL,
    stdout: int | None = None,
    merge_stderr: bool = True,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a long command. It and its children end with the block, or with this process."""
    stderr = subprocess.STDOUT if merge_stderr and stdout is not None else None
    # The watcher leads a process group, and ends that group when its pipe closes, which
    # happens even if this process is killed outright.
    watch = "trap '' TERM; read _; kill -TERM 0; sleep 1; kill -KILL 0"
    watcher = subprocess.Popen(["/bin/sh", "-c", watch], stdin=subprocess.PIPE, process_group=0)
    try:
        with _starting(command):
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                process_group=watcher.pid,
            )
        try:
            yield child
        finally:
            if child.poll() is None:
                # ninja puts each compiler in a group of its own, and stops them when asked.
                os.killpg(watcher.pid, signal.SIGTERM)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(5)
            os.killpg(watcher.pid, signal.SIGKILL)
            with contextlib.suppress(BrokenPipeError), child:
                pass
    finally:
        watcher.kill()
        watcher.communicate()


def failed(command: Command, printed: bytes) -> Failure:
    words = log.without_secrets(shlex.join([Path(command[0]).name, *map(str, command[1:])]))
    shown = words if len(words) < 160 else words[:157] + "..."
    return Failure(f"`{shown}` failed", tail(printed))


def tail(printed: bytes, lines: int = 15) -> str:
    return "\n".join(printed.decode(errors="replace").strip().splitlines()[-lines:])


@contextlib.contextmanager
def _starting(command: Command) -> Iterator[None]:
    log.debug("%s", command)
    try:
        yield
    except FileNotFoundError as error:
        if str(error.filename) != str(command[0]):
            raise
        raise Failure(f"{command[0]} is not installed", "Install it and run this again.") from None
