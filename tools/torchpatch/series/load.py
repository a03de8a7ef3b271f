"""A whole series: a line's patches, less SKIP, then the user's EXTRA."""

import contextlib
import dataclasses
import difflib
import os
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, log
from torchpatch.errors import Failure
from torchpatch.series import transaction
from torchpatch.series.order import PATCH_SUFFIXES, Listed, patch_files, read_order
from torchpatch.series.patch import Patch, read_patch
from torchpatch.series.pin import Pin, read_pin


@dataclass(frozen=True)
class Series:
    folder: Path
    pin: Pin
    patches: tuple[Patch, ...]
    skipped: tuple[Patch, ...] = ()

    @property
    def line(self) -> str:
        return self.folder.name

    @property
    def for_wheel(self) -> "Series":
        """Without the patches that need a compiler, and those that depend on them."""
        compiled = {patch.name for patch in self.patches if not patch.python_only}
        absent = {*compiled, *dependents(self.patches, compiled)}
        kept = tuple(patch for patch in self.patches if patch.name not in absent)
        return dataclasses.replace(self, patches=kept)


def series_hash(pin: Pin, patches: Iterable[Patch]) -> str:
    return files.digest(pin.commit, *(patch.key for patch in patches))


@dataclass(frozen=True)
class Selection:
    """Which patches the user asked for. A command takes its locks before it reads them."""

    folder: Path
    extra: Path | None = None
    skip: tuple[str, ...] = ()

    @property
    def roots(self) -> list[Path]:
        """The folders that stand for all its files. The lines of a project share theirs."""
        ours = self.folder.parent if self.folder.parent.name == "patches" else self.folder
        return [ours, *filter(None, [self.extra])]

    @property
    def whole(self) -> "Selection":
        """The series as its files list it, whatever SKIP keeps out of the checkout."""
        return dataclasses.replace(self, skip=())

    def writing(self) -> contextlib.AbstractContextManager[None]:
        """Have the files to this process alone. Take it after a checkout's lock, never before."""
        return transaction.locked(self.roots, writing=True)

    def load(self, pin: Pin | None = None) -> Series:
        """Read the files as they are at one moment. `pin` stands in for base.toml."""
        with transaction.locked(self.roots):
            pin = pin or read_pin(self.folder / "base.toml")
            ours = read_folder(self.folder)
            theirs = read_folder(self.extra, extra=True) if self.extra else []
        every = [*ours, *theirs]
        left_out = {find_patch(name, every, "SKIP").path for name in self.skip}
        kept = tuple(patch for patch in every if patch.path not in left_out)
        skipped = tuple(patch for patch in every if patch.path in left_out)
        check_dependencies(kept, skipped, "SKIP leaves out")
        return Series(self.folder, pin, kept, skipped)


def read_folder(folder: Path, *, extra: bool = False) -> list[Patch]:
    """The patches that `folder` lists. An EXTRA folder may leave its order to the names."""
    if not folder.is_dir():
        raise Failure(f"the patch folder {folder} does not exist")
    # A line's subfolders hold its recipes.
    present = [name for name in patch_files(folder) if extra or "/" not in name]
    if extra and not (folder / "series").exists():
        order = [_by_name(folder, name) for name in present]
    else:
        order = read_order(folder / "series")
    listed = {os.path.normpath(one.name) for one in order}
    for name in present:
        if name not in listed:
            log.warn(f"{folder / name} is not listed in the series file, so it is not applied")
    roots = test_roots(folder, extra=extra)
    return [read_patch(folder, one, roots, extra=extra) for one in order]


def _by_name(folder: Path, name: str) -> Listed:
    if "/" in name or Path(name).suffix.lower() not in PATCH_SUFFIXES:
        raise Failure(
            f"{folder / name} would not be applied",
            f"Without a `series`, EXTRA takes its own {', '.join(PATCH_SUFFIXES)} files alone.",
            "Set EXTRA to the folder that holds the patches, or list them in a `series` file.",
        )
    return Listed(name)


def test_roots(folder: Path, *, extra: bool) -> list[Path]:
    """Where a folder's `Test:` paths start. New test files belong under the first."""
    if not extra and folder.parent.name == "patches":
        return [folder.parents[1], folder]
    return [folder, folder.parent] if folder.name == "patches" else [folder]


def check_dependencies(kept: Sequence[Patch], left_out: Sequence[Patch], why: str) -> None:
    """Refuse to keep a patch without one that it depends on, or before it."""
    absent = {patch.name for patch in left_out}
    earlier: set[str] = set()
    names = {patch.name for patch in kept}
    for patch in kept:
        for needed in (name for name in patch.trailers.depends if name not in earlier):
            if needed in absent:
                raise Failure(
                    f"{patch.name} depends on {needed}, which {why}",
                    f"Leave these out as well: {' '.join(dependents(kept, absent))}",
                )
            if needed in names:
                raise Failure(
                    f"{patch.name} depends on {needed}, which comes after it in the series"
                )
            if needed.endswith(".patch"):
                raise Failure(
                    f"{patch.name} depends on {needed}, which is not in the series",
                    "List that patch, or remove this one.",
                )
        earlier.add(patch.name)


def dependents(patches: Sequence[Patch], absent: Set[str]) -> list[str]:
    """The other patches that need an absent one, themselves or through one more."""
    found: list[str] = []
    for patch in patches:
        if patch.name not in absent and {*absent, *found}.intersection(patch.trailers.depends):
            found.append(patch.name)
    return found


def find_patch(name: str, patches: Sequence[Patch], option: str = "PATCH") -> Patch:
    """The patch that a user means by `name`, which may lack its folder and suffix."""
    for patch in patches:
        if Path(name).name in (patch.name, patch.path.stem):
            return patch
    close = difflib.get_close_matches(name, [patch.name for patch in patches], 1)
    raise Failure(
        f"{option}: the series has no patch named {name}",
        *(f"Did you mean {one}?" for one in close),
    )
