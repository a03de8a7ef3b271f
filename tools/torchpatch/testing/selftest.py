"""Runs the tool's own tests."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments, files
from torchpatch.cache import Cache
from torchpatch.testing.journal import Outcome, Result
from torchpatch.testing.lab import Lab, Results
from torchpatch.testing.tasks import Runtime, Task, Torch

TESTS = "tools/test"
COMPILER_TESTS = "tools/test_compiler"
_PARTS = (".ci", ".github", "docs", "patches", "scripts", "test", "tools")


@dataclass(frozen=True)
class Clone:
    """Any of the tool's tests may read any of the project's files."""

    root: Path

    @functools.cached_property
    def whole(self) -> str:
        inside = (path for part in _PARTS for path in (self.root / part).rglob("*"))
        paths = sorted(one for one in (*self.root.iterdir(), *inside) if one.is_file())
        counted = (path for path in paths if "__pycache__" not in path.parts)
        return files.digest(*(f"{at.relative_to(self.root)} {files.sha256(at)}" for at in counted))

    def key(self, file: str) -> str:
        return self.whole

    def place(self, spare: Path) -> Sequence[Path]:
        return [self.root]


def environment(cache: Cache) -> Path:
    return environments.named(cache, "development")


def run_tool_tests(lab: Lab, root: Path, tests: str, unset: Iterable[str]) -> Results:
    """`unset` are the variables of this command, which the commands under test would read."""
    if not (root / tests).is_dir():
        return {tests: Result(Outcome.SKIPPED, detail="only a clone has the tool's tests")}
    cache, clone = lab.target.cache, Clone(root)

    @contextlib.contextmanager
    def opened() -> Iterator[Runtime]:
        variables = dict.fromkeys(unset, "") | {"TORCHPATCH_CACHE": str(cache.root)}
        yield Runtime(environment(cache), variables, has_torch=False)

    tool = Torch("tool", "tool", "none", "the tool", opened)
    found = (str(path.relative_to(root)) for path in (root / tests).glob("test_*.py"))
    return lab.check([Task(tool, clone, file, options=("--tb=short",)) for file in found])
