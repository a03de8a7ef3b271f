"""Makes the line for a release from the nearest one.

Its folder is a draft until the rebase ends: only base.toml, which comes last, makes it a line.
"""

import os
from pathlib import Path

from packaging.version import Version

from torchpatch import files, log
from torchpatch.author import rebase, repin
from torchpatch.author.rebase import Rebased
from torchpatch.project import Project
from torchpatch.series.lines import nearest
from torchpatch.series.load import Selection, Series
from torchpatch.series.order import parse_line, spelled
from torchpatch.series.patch import Patch
from torchpatch.series.text import read_text
from torchpatch.source.base import Source, find_base, import_base
from torchpatch.source.checkout import open_checkout
from torchpatch.testing import release, runtime
from torchpatch.testing.journal import Run
from torchpatch.testing.lab import Lab
from torchpatch.tree import state as states
from torchpatch.tree.apply import apply
from torchpatch.tree.chain import filename_trailer
from torchpatch.tree.rebasing import Rebasing, idle_state

_SUITES = "verify.toml"


def start(lab: Lab, project: Project, source: Source, version: str) -> Rebased | None:
    """None if the line is there already."""
    selection = Selection(project.line(version))
    with states.holding(source, to_make=True) as repo:
        if rebase.was_cut_off(repo, version):
            return rebase.proceed(selection, source)
        with selection.writing():
            if (selection.folder / "base.toml").exists():
                return None
            near = Selection(nearest(project, Version(version))).load()
        log.info(f"Starting from line {near.line}")
        _, pin = repin.official_release(source.cache, lab.target.python, near.pin, version)
        checkout = open_checkout(source, pin)
        with states.locked(repo):
            state, base = idle_state(repo), checkout.base.commit
            rebase.require_ours(source, checkout, state, base)
            _draft(near, selection.folder)
            series = selection.load(pin)
            runtime.pin_dependencies(lab.target, series)
            record = Rebasing(base, repin.text_of(pin), asked=version, new_line=True)
            record.notes = _not_needed(lab, series)
            written_on = find_base(repo, near.pin) or import_base(repo, source, near.pin)
            rebase.begin(checkout, record, series, written_on.commit, None)
            return rebase.proceed(selection, source)


def abort(selection: Selection, source: Source) -> None:
    folder = selection.folder
    with states.holding(source) as repo:
        draft = (folder / "series").exists() and not (folder / "base.toml").exists()
        if not draft or rebase.under_way(repo):
            rebase.abort(source)
        for name in ("series", _SUITES, runtime.PINS) if draft else ():
            (folder / name).unlink(missing_ok=True)
            files.prune_empty_parents(folder / name, folder.parent)


def check(lab: Lab, selection: Selection, source: Source) -> dict[str, Run]:
    """The run of each test file on the official wheel with the line's patches."""
    series = apply(selection, source).series
    return release.run_tests(lab, series, series.patches, patched=True)


def _draft(near: Series, folder: Path) -> None:
    """List the files of `near` that a wheel can take, under the same headings."""
    if (folder / "series").exists():
        log.info(f"Going on with the draft {folder / 'series'}")
        return
    kept = {patch.name for patch in near.for_wheel.patches}
    if compiled := [patch.name for patch in near.patches if patch.name not in kept]:
        log.warn(f"left out, since they need a compiler: {log.some(compiled)}")
    lines = []
    for line in read_text(near.folder / "series").splitlines(keepends=True):
        if not (listed := parse_line(line)):
            lines.append(line)
        elif Path(listed.name).name not in compiled:
            name = os.path.relpath(near.folder / listed.name, folder)
            lines.append(line.replace(spelled(listed.name), spelled(name), 1))
    if (near.folder / _SUITES).exists() and not (folder / _SUITES).exists():
        files.write(folder / _SUITES, (near.folder / _SUITES).read_bytes())
    files.write(folder / "series", os.fsencode("".join(lines)))


def _not_needed(lab: Lab, series: Series) -> dict[str, str]:
    """The patches whose tests pass on the official release, and those that only prepare them."""
    runs = release.run_tests(lab, series, series.patches, patched=False)
    notes = {}
    kept: list[Patch] = []
    for patch in reversed(series.patches):
        said = patch.trailers
        needed = any(
            patch.name in one.trailers.depends or one.name in said.prepares for one in kept
        )
        if said.tests and all(
            not test.only and test.file in runs and runs[test.file].passed for test in said.tests
        ):
            notes[filename_trailer(patch)] = "its test passes without it"
        elif said.prepares and not said.tests and not needed:
            notes[filename_trailer(patch)] = "what it prepares is not needed"
        else:
            kept.append(patch)
    return notes
