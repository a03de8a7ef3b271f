"""File operations that survive a kill and a second run."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from torchpatch import log


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: bytes | str) -> str:
    """A SHA-256 of the parts that also depends on where each one ends."""
    total = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        total.update(b"%d:%b" % (len(data), data))
    return total.hexdigest()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a free name beside `path`; what is made there becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with taking_turns(path.with_name(f".{path.name}.writing")):
        remove(partial)  # A run that was killed left it.
        try:
            yield partial
            partial.replace(path)
        finally:
            remove(partial)


@contextlib.contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """A lock that leaves no file behind, as filelock's would among the user's own."""
    while True:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:
                try:
                    yield
                finally:
                    path.unlink()
                return


def write(path: Path, data: bytes) -> None:
    """Replace `path` in one step, unless it already holds `data`."""
    if path.is_file() and path.read_bytes() == data:
        return
    with replacing(path) as partial:
        partial.write_bytes(data)


def write_json(path: Path, value: object) -> None:
    write(path, json.dumps(value).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read a cached record. One that is missing or damaged is empty."""
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def stamp(path: Path) -> list[int]:
    """Differs once the file has changed in any way."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder that goes with the block."""
    with tempfile.TemporaryDirectory(prefix="torchpatch-", ignore_cleanup_errors=True) as name:
        yield Path(name)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def prune_empty_parents(path: Path, root: Path) -> None:
    with contextlib.suppress(OSError):
        for parent in path.parents:
            if parent == root:
                break
            parent.rmdir()


@contextlib.contextmanager
def locked(path: Path, lock_file: Path | None = None) -> Iterator[None]:
    """Have `path` to this process alone, by a file that lies beside it unless it is given.

    The system frees the lock when the process ends. It may be taken again inside.
    """
    lock_file = lock_file or path.with_name(f".{path.name}.lock")
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(lock_file, is_singleton=True)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        log.info(f"Waiting for another run that is using {path}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def flock(descriptor: int, kind: int, path: Path) -> None:
    """Take a lock that readers can share, which filelock's is not. It stands for `path`."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        log.info(f"Waiting for another run that is using {path}")
        fcntl.flock(descriptor, kind)
