"""The commits under test, and the two ways to get a PyTorch from one."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments, files
from torchpatch.build import compiled
from torchpatch.build.target import Target
from torchpatch.errors import Failure
from torchpatch.series.load import Series
from torchpatch.series.patch import Patch
from torchpatch.source import official
from torchpatch.testing import overlay, runtime
from torchpatch.testing.content import Content
from torchpatch.testing.tasks import Runtime, Torch
from torchpatch.tree.apply import Applied
from torchpatch.wheels.chain import wheel_chain


@dataclass(frozen=True)
class Subject:
    target: Target
    series: Series
    patches: tuple[Patch, ...]
    commits: tuple[str, ...]
    """The base, then one for each of `patches`."""
    content: Content
    source: Applied | None = None
    """None where the commits stand on a wheel's files, which cannot be compiled."""
    fits_wheel: bool = True
    """Whether the official binaries are those of the base, and suit this interpreter."""

    def needs_compiler(self, index: int) -> bool:
        commit = self.commits[index]
        return bool(self.source) and (not self.fits_wheel or self.content.needs_compiler(commit))

    def torch(self, index: int, like: int) -> Torch:
        """The PyTorch of one commit, made in the way that the commit at `like` needs."""
        commit, total, content = self.commits[index], len(self.patches), self.content
        step = (
            f"up to {self.patches[index - 1].name} ({index} of {total})" if index else "unpatched"
        )
        if not self.needs_compiler(like):
            name = f"the official wheel, {step}"
            return overlay.overlay(self.target, self.series, content, commit, name)
        return Torch(
            files.digest(self._recipe, content.code_key(commit)),
            self.series.pin.version,
            files.digest(self._recipe, content.header_key(commit)),
            f"the {self.target.profile} build, {step}",
            functools.partial(self._compiled, commit),
        )

    @functools.cached_property
    def _recipe(self) -> str:
        assert self.source
        pins = (environments.pins("patch-tests"), self.series.folder / runtime.PINS)
        packages = (files.sha256(path) for path in pins if path.exists())
        return files.digest(compiled.recipe_key(self.target, self.source), *packages)

    @contextlib.contextmanager
    def _compiled(self, commit: str) -> Iterator[Runtime]:
        assert self.source
        bytecode = self.target.cache.results(self.series.pin.version) / "bytecode"
        with compiled.compiled(self.target, self.source, commit) as folder:
            variables = {"PYTHONPATH": str(folder), "PYTHONPYCACHEPREFIX": str(bytecode)}
            yield Runtime(runtime.without_torch(self.target, self.series), variables)


def has_wheel(series: Series, python: Path) -> bool:
    try:
        return bool(official.wheel_name(series.pin, python))
    except Failure:
        return False


def checkout_subject(target: Target, applied: Applied, *, fork: bool) -> Subject:
    """The whole series, on the source that `apply` got."""
    series, checkout = applied.series, applied.checkout
    source = None if checkout.base.origin == "wheel" else applied
    if not source and not all(patch.python_only for patch in series.patches):
        compiled.check_buildable(target, series, "wheel")
    content = Content(checkout.path, checkout.base.commit, series.patches)
    fits_wheel = not fork and has_wheel(series, target.python)
    return Subject(target, series, series.patches, applied.commits, content, source, fits_wheel)


def wheel_subject(target: Target, series: Series) -> Subject:
    """The patches that need no compiler, not even for one that they depend on."""
    wheel = official.obtain(target.cache, series.pin, target.python)
    chain = wheel_chain(target.cache, series.for_wheel, wheel)
    content = Content(chain.repo, chain.base, series.patches)
    return Subject(target, series, chain.patches, chain.commits, content)
