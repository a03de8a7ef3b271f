"""What a run of one test file is made of. Each part has a key that stands for its content."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Protocol

from torchpatch import files

# Others' pytest.ini is written for their own CI and their own pytest release, and so is
# PyTorch's conftest.py.
WITH_CONFTEST = ("-p", "no:warnings", "-c", os.devnull, "--assert=plain", "--tb=native")
ALONE = (*WITH_CONFTEST, "--noconftest")


@dataclass(frozen=True)
class Runtime:
    python: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    has_torch: bool = True


@dataclass(frozen=True)
class Torch:
    """A PyTorch that tests can run on. It is installed or compiled only when it is opened."""

    key: str
    release: str
    binaries: str
    """Equal where a kernel that Inductor compiled for one serves the other."""
    name: str = field(compare=False)
    opened: Callable[[], contextlib.AbstractContextManager[Runtime]] = field(compare=False)


class Files(Protocol):
    def key(self, file: str) -> str | None:
        """Stands for `file` and all here that it could read. None if it does not exist."""

    def place(self, spare: Path) -> Sequence[Path]:
        """The folder that holds the files, which may be `spare`, then any to import from."""


@dataclass(frozen=True, eq=False)
class Loose:
    """Files that stand alone: no test among them imports another."""

    contents: Mapping[str, bytes]

    def key(self, file: str) -> str | None:
        return files.digest(self.contents[file], self.shared) if file in self.contents else None

    @property
    def shared(self) -> str:
        others = (one for one in sorted(self.contents.items()) if not is_test_module(one[0]))
        return files.digest(*(part for one in others for part in one))

    def place(self, spare: Path) -> Sequence[Path]:
        files.remove(spare)
        for name, data in self.contents.items():
            files.write(spare / name, data)
        return [spare]


@dataclass(frozen=True)
class Task:
    torch: Torch
    files: Files
    file: str
    only: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    options: tuple[str, ...] | None = ALONE
    """For pytest. None runs the file as a program, which passes by its exit status."""
    lent: Loose | None = None
    """Test helpers, by their path in PyTorch, for a `torch` that may lack them."""
    attempt: int = 0
    """Tells a deliberate rerun from the run before it."""
    label: str = field(default="", compare=False)


def is_test_module(path: str) -> bool:
    return path.startswith(("test/", "tools/")) and PurePosixPath(path).match("test_*.py")
