"""Where others' suites come from: the line's source, an archive of PyTorch, or a library."""

import dataclasses
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchpatch import environments, files, log
from torchpatch.build.target import Target
from torchpatch.errors import Failure
from torchpatch.series.pin import Part, Pin
from torchpatch.source import debian, index, unpack
from torchpatch.testing import runtime
from torchpatch.testing.content import Tests
from torchpatch.testing.tasks import ALONE, WITH_CONFTEST, Files, Task, Torch
from torchpatch.tree import mirror
from torchpatch.verify.plan import Plan
from torchpatch.verify.subject import Subject

_PLUGIN = ("-p", "torchpatch_suites")
_PACKAGES = "library-tests"


@dataclass(frozen=True)
class Unpacked:
    folder: Path
    """Named by the checksum of what it holds."""
    packages: str = ""
    imports: Callable[[], Sequence[Path]] = field(default=list, compare=False)

    def key(self, file: str) -> str | None:
        return self.folder.name + self.packages if (self.folder / file).is_file() else None

    def place(self, spare: Path) -> Sequence[Path]:
        return [self.folder, self.folder / "test", *self.imports()]


@dataclass(frozen=True)
class Suite:
    name: str
    origin: str
    file: str
    options: tuple[str, ...]
    left_out: tuple[str, ...]
    files: Files | None
    """None for the subject's own, which its patches may change."""

    def task(self, subject: Subject, commit: str, torch: Torch, label: str) -> Task:
        tests = self.files or Tests(subject.content, commit)
        return Task(torch, tests, self.file, (), self.left_out, self.options, label=label)


@dataclass(frozen=True)
class Sources:
    target: Target
    plan: Plan
    lenders: Sequence[Pin]
    """The last of these that has an archive lends the suites that the line's source lacks."""
    debian_mirror: str | None

    def suite(self, subject: Subject, name: str) -> Suite:
        left_out = tuple(one.tests for one in self.plan.left_out if one.suite == name)
        library, _, path = name.rpartition(":")
        file = f"{path}.py" if library else f"test/{path}.py"
        options = (*(WITH_CONFTEST if library else ALONE), *_PLUGIN)
        origin, tests = f"PyTorch {subject.series.pin.version}", None
        if library:
            origin, tests = self.library(library)
        elif file not in subject.content.base_files:
            origin, tests = self.lent() or (origin, None)
        if not (tests.key(file) if tests else file in subject.content.base_files):
            advice = [] if library else ["PYTORCH_SRC gives a checkout, with the release's suites."]
            raise Failure(f"{origin} has no {file}", *advice)
        return Suite(name, origin, file, options, left_out, tests)

    def lent(self) -> tuple[str, Unpacked] | None:
        for pin in reversed(self.lenders):
            if pin.archive:
                part = dataclasses.replace(pin.archive.source, members="*/test/*")
                return f"PyTorch {pin.version}", Unpacked(self._unpacked(part, None))
        return None

    def library(self, name: str) -> tuple[str, Unpacked]:
        if name not in self.plan.libraries:
            raise Failure(f"verify.toml pins no library named {name}", "See docs/verify.md.")
        part = Part(*self.plan.libraries[name])
        folder = self._unpacked(part, name)
        packages = files.sha256(environments.pins(_PACKAGES))
        tests = Unpacked(folder, packages, lambda: [folder, runtime.extras(self.target, _PACKAGES)])
        return " ".join(part.name.removesuffix(".tar.gz").split("-")[:2]), tests

    def fetch(self) -> None:
        self.lent()
        for name in self.plan.libraries:
            self.library(name)[1].imports()

    def _unpacked(self, part: Part, project: str | None) -> Path:
        cache = self.target.cache
        folder = cache.results(f"suites-{part.sha256[:16]}")
        with cache.locked(folder):
            if folder.exists():
                return folder
            if project:
                file = index.obtain(cache, project, part.name, part.sha256)
            else:
                file = debian.obtain(cache, part, self.debian_mirror)
            log.info(f"Unpacking {part.name}")
            with files.replacing(folder) as partial:
                if part.name.endswith(".whl"):
                    with zipfile.ZipFile(file) as wheel:
                        wheel.extractall(partial)
                else:
                    for path, mode, data in unpack.members(file, part):
                        mirror.put(partial / path, mode, data)
        return folder
