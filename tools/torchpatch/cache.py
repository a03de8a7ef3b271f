"""Every path in the cache, and the locks on them.

The cache may be a folder that other programs use too. So each item that the tool makes gets a
mark beside it, and only marked items are ever freed. A command holds a shared lock from the
first path that it asks for until it ends, and freeing waits for all of those.
"""

import contextlib
import fcntl
import os
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import platformdirs

from torchpatch import files
from torchpatch.project import PROFILES

_MARK = ".torchpatch"


def default_cache() -> Path:
    chosen = os.environ.get("TORCHPATCH_CACHE") or platformdirs.user_cache_path("torchpatch")
    return Path(chosen).expanduser().resolve()


@dataclass(frozen=True)
class Item:
    path: Path
    line: str | None
    profile: str | None


class Cache:
    def __init__(self, root: Path, *, offline: bool = False) -> None:
        self.root = root
        self.offline = offline
        """Whether what the cache lacks must not be fetched."""
        self._in_use: IO[bytes] | None = None
        self._guard = threading.Lock()

    @property
    def downloads(self) -> Path:
        """The user may put files here too. `mark` each one that the tool downloads."""
        self._lock(fcntl.LOCK_SH)
        return self.root / "downloads"

    @property
    def checksums(self) -> Path:
        return self._item("checksums")

    @property
    def uv(self) -> Path:
        return self._item("uv")

    @property
    def ccache(self) -> Path:
        return self._item("ccache")

    def clone(self, key: str) -> Path:
        return self._item("git", key)

    def official(self, release: str) -> Path:
        """What is derived from a release's official wheels."""
        return self._item("official", release)

    def toolchain(self, name: str) -> Path:
        return self._item("toolchains", name)

    @property
    def builds(self) -> Path:
        return self.root / "build"

    def build(self, name: str) -> Path:
        return self._item(self.builds.name, name)

    def environment(self, name: str) -> Path:
        return self._item("environments", name)

    def results(self, name: str) -> Path:
        """Outcomes of tests, and what running them needs."""
        return self._item("verify", name)

    def lint(self, name: str) -> Path:
        return self._item("lint", name)

    def locked(self, path: Path) -> contextlib.AbstractContextManager[None]:
        """Have `path`, which is in the cache, to this process alone."""
        return files.locked(path)

    def mark(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        _mark_of(path).touch()

    def items(self) -> list[Item]:
        """What the tool has made, with the line and the profile that each name holds."""
        marks = sorted([*self.root.glob(f".*{_MARK}"), *self.root.glob(f"*/.*{_MARK}")])
        paths = (mark.with_name(mark.name[1:].removesuffix(_MARK)) for mark in marks)
        return [_describe(path) for path in paths if path.exists()]

    def free(self, item: Item) -> None:
        """Wait until no other run uses the cache. Renaming first means a kill leaves no half."""
        self._lock(fcntl.LOCK_EX)
        doomed = item.path.with_name(".torchpatch-deleted")
        files.remove(doomed)
        with contextlib.suppress(FileNotFoundError):
            item.path.rename(doomed)
        _mark_of(item.path).unlink(missing_ok=True)
        files.remove(doomed)

    def close(self) -> None:
        if self._in_use:
            self._in_use.close()
            self._in_use = None

    def _item(self, *names: str) -> Path:
        self._lock(fcntl.LOCK_SH)
        path = self.root.joinpath(*names)
        if not path.exists():
            self.mark(path)
        return path

    def _lock(self, kind: int) -> None:
        with self._guard:
            if self._in_use is None:
                self.root.mkdir(parents=True, exist_ok=True)
                self._in_use = (self.root / ".torchpatch-in-use").open("a+b")
            files.flock(self._in_use.fileno(), kind, self.root)


def sizes(items: list[Item]) -> Iterator[int]:
    """Each item's bytes on disk. A file with several links counts only where it is first met."""
    counted: set[int] = set()
    for item in items:
        inside = (Path(at, name) for at, _, names in os.walk(item.path) for name in names)
        total = 0
        for path in (item.path, *inside):
            with contextlib.suppress(FileNotFoundError):
                if (status := path.lstat()).st_ino not in counted:
                    counted.add(status.st_ino)
                    total += status.st_blocks * 512
        yield total


def _mark_of(path: Path) -> Path:
    return path.with_name(f".{path.name}{_MARK}")


def _describe(path: Path) -> Item:
    if path.parent.name in ("downloads", "toolchains"):  # Lines share these.
        return Item(path, None, None)
    line = re.search(r"\d+\.\d+\.\d+", path.name)
    profile = next((word for word in path.name.split("-") if word in PROFILES), None)
    return Item(path, line[0] if line else None, profile)
