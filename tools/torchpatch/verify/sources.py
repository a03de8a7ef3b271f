"""Where others' suites come from: the line's source, another line's, or a library."""

import functools
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments, files, log
from torchpatch.build.target import Target
from torchpatch.errors import Failure
from torchpatch.series.pin import Part, Pin
from torchpatch.source import index, unpack
from torchpatch.source.base import Source
from torchpatch.source.checkout import open_checkout
from torchpatch.testing import runtime
from torchpatch.testing.content import Content, Tests
from torchpatch.testing.tasks import ALONE, WITH_CONFTEST, Files, Task, Torch
from torchpatch.tree import mirror
from torchpatch.verify.plan import Plan
from torchpatch.verify.subject import Subject

_PLUGIN = ("-p", "torchpatch_suites")
_UPSTREAM = (*ALONE, "-p", "no:logging")  # Its handler chokes on what LoggingTensor logs.
_PACKAGES = "library-tests"


@dataclass(frozen=True)
class Library:
    """A project's wheel or source distribution, which holds both its code and its tests."""

    target: Target
    project: str
    part: Part

    @functools.cached_property
    def folder(self) -> Path:
        cache, part = self.target.cache, self.part
        folder = cache.results(f"{self.project}-{part.sha256[:16]}")
        with cache.locked(folder):
            if not folder.exists():
                file = index.obtain(cache, self.project, part.name, part.sha256)
                log.info(f"Unpacking {part.name}")
                with files.replacing(folder) as partial:
                    _unpack(file, part, partial)
        return folder

    def key(self, file: str) -> str | None:
        packages = files.sha256(environments.pins(_PACKAGES))
        return self.part.sha256 + packages if (self.folder / file).is_file() else None

    def place(self, spare: Path) -> Sequence[Path]:
        packages = runtime.extras(self.target, _PACKAGES)
        return [self.folder, self.folder, self.folder / "test", packages]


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
    lender: tuple[Source, Pin] | None
    """The release whose suites stand in for those that the line's source lacks."""

    def suite(self, subject: Subject, name: str) -> Suite:
        project, _, path = name.rpartition(":")
        file = f"{path}.py" if project else f"test/{path}.py"
        origin, own = f"PyTorch {subject.series.pin.version}", file in subject.content.base_files
        tests: Files | None = None
        if project:
            tests = library = self.library(project)
            origin = " ".join(library.part.name.removesuffix(".tar.gz").split("-")[:2])
        elif self.lender and not own:
            origin, tests = f"PyTorch {self.lender[1].version}", self.lent
        if not (tests.key(file) if tests else own):
            advice = [] if project else ["PYTORCH_SRC gives a checkout, with the release's suites."]
            raise Failure(f"{origin} has no {file}", *advice)
        left_out = tuple(one.tests for one in self.plan.left_out if one.suite == name)
        options = (*(WITH_CONFTEST if project else _UPSTREAM), *_PLUGIN)
        return Suite(name, origin, file, options, left_out, tests)

    @functools.cached_property
    def lent(self) -> Tests:
        assert self.lender
        checkout = open_checkout(*self.lender)
        return Tests(Content(checkout.path, checkout.base.commit, ()), checkout.base.commit)

    def library(self, project: str) -> Library:
        if project not in self.plan.libraries:
            raise Failure(f"verify.toml pins no library named {project}", "See docs/verify.md.")
        return Library(self.target, project, Part(*self.plan.libraries[project]))

    def fetch(self) -> None:
        if self.lender and self.plan.suites:
            open_checkout(*self.lender)
        for project in self.plan.libraries:
            self.library(project).place(Path())


def _unpack(file: Path, part: Part, folder: Path) -> None:
    if part.name.endswith(".whl"):
        with zipfile.ZipFile(file) as wheel:
            wheel.extractall(folder)
    else:
        for path, mode, data in unpack.members(file, part):
            mirror.put(folder / path, mode, data)
