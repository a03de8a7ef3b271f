"""The commits under test, and the two ways to get a PyTorch from one."""

import contextlib
import dataclasses
import functools
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments, files
from torchpatch.build import compiled
from torchpatch.errors import Failure
from torchpatch.series.load import Series
from torchpatch.series.patch import Patch
from torchpatch.settings import Settings
from torchpatch.source import official
from torchpatch.testing import overlay
from torchpatch.tree.apply import Applied, apply
from torchpatch.verify.content import Content


@dataclass(frozen=True)
class Build:
    commit: str
    compiled: bool
    """If not, the commit's Python files run on the official wheel's binaries."""


@dataclass(frozen=True)
class Subject:
    settings: Settings
    series: Series
    patches: tuple[Patch, ...]
    commits: tuple[str, ...]
    """The base, then one for each of `patches`."""
    content: Content
    source: Applied | None
    """None where the commits stand on a wheel's files, which cannot be compiled."""

    @property
    def has_upstream_tests(self) -> bool:
        return self.source is not None

    @property
    def end(self) -> Build:
        return Build(self.commits[-1], self.needs_compiler(self.commits[-1]))

    def commit_of(self, patch: Patch) -> str:
        return self.commits[self.patches.index(patch) + 1]

    def needs_compiler(self, commit: str) -> bool:
        if self.source is None:
            return False
        return not self._wheel_will_do or self.content.needs_compiler(commit)

    def position(self, build: Build) -> tuple[bool, int]:
        return build.compiled, self.commits.index(build.commit)

    def describe(self, build: Build) -> str:
        index = self.commits.index(build.commit)
        where = f"the {self.settings.profile} build" if build.compiled else "the official wheel"
        if index == 0:
            return f"{where}, unpatched"
        return f"{where}, up to {self.patches[index - 1].name} ({index} of {len(self.patches)})"

    def key(self, build: Build) -> str:
        return files.digest(self._binaries_key(build), self.content.code_key(build.commit))

    def header_key(self, build: Build) -> str:
        return files.digest(self._binaries_key(build), self.content.header_key(build.commit))

    @contextlib.contextmanager
    def opened(self, build: Build) -> Iterator[tuple[Path, Path]]:
        """Yield an interpreter, and the folder from which it imports that PyTorch."""
        if build.compiled and self.source:
            with compiled.compiled(self.settings.target, self.source, build.commit) as folder:
                yield compiled.runtime_python(self.settings.target, self.series), folder
        else:
            repo = self.content.repo
            with overlay.overlaid(self.settings, self.series, repo, build.commit) as found:
                yield found

    @functools.cached_property
    def _wheel_will_do(self) -> bool:
        """Whether the official binaries are those of the base, and suit this interpreter."""
        try:
            official.wheel_name(self.series.pin, self.settings.python)
        except Failure:
            return False
        return not self.settings.base

    def _binaries_key(self, build: Build) -> str:
        return self._compiled_key if build.compiled else self._wheel_key

    @functools.cached_property
    def _wheel_key(self) -> str:
        pin = self.series.pin
        return self._with_runtime(pin.wheels[official.wheel_name(pin, self.settings.python)])

    @functools.cached_property
    def _compiled_key(self) -> str:
        assert self.source
        return self._with_runtime(compiled.recipe_key(self.settings.target, self.source))

    def _with_runtime(self, *parts: str | bytes) -> str:
        python = repr(environments.python_version(self.settings.python))
        packages = environments.pins("patch-tests").read_bytes()
        return files.digest(*parts, python, platform.machine(), packages)


def checkout_subject(settings: Settings, series: Series) -> Subject:
    """The whole series, on the source that `apply` gets."""
    applied = apply(settings.selection, settings.source, allow_rewritten=True)
    checkout = applied.checkout
    if checkout.base.origin == "wheel" and not all(patch.python_only for patch in series.patches):
        compiled.check_buildable(settings.target, series, "wheel")
    commits = (checkout.base.commit, *(link.commit for link in applied.links))
    content = _content(checkout.path, commits[0], series)
    source = None if checkout.base.origin == "wheel" else applied
    return Subject(settings, series, series.patches, commits, content, source)


def wheel_subject(settings: Settings, series: Series) -> Subject:
    """The patches that need no compiler, not even for one that they depend on."""
    absent: set[str] = set()
    for patch in series.patches:
        if not patch.python_only or absent.intersection(patch.trailers.depends):
            absent.add(patch.name)
    kept = tuple(patch for patch in series.patches if patch.name not in absent)
    chain = overlay.wheel_chain(
        settings.cache,
        dataclasses.replace(series, patches=kept),
        official.obtain(settings.cache, series.pin, settings.python),
    )
    commits = (chain.base, *(link.commit for link in chain.links))
    content = _content(chain.repo, chain.base, series)
    return Subject(settings, series, chain.patches, commits, content, None)


def _content(repo: Path, base: str, series: Series) -> Content:
    named = (
        test.partition("::")[0]
        for patch in series.patches
        for test in map(str, patch.trailers.tests)
    )
    return Content(repo, base, named)
