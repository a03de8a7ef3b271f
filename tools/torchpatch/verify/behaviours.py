"""Measures which of the other lines' tests a line passes, and checks its record of that."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchpatch.build.target import Target
from torchpatch.series.load import Series
from torchpatch.testing import release
from torchpatch.testing.lab import Lab
from torchpatch.testing.tasks import Task
from torchpatch.verify.suites import lost

Pairs = Sequence[tuple[Task, Task]]
"""Each test file on the official wheel, unpatched and patched."""


@dataclass(frozen=True)
class Behaviours:
    found: dict[str, str]
    """As the line's record should be."""
    problems: Sequence[str]


def plan_pairs(target: Target, series: Series, lines: Sequence[Series]) -> Pairs:
    series = series.for_wheel
    every = [one.patches for one in lines]
    own = {file for patch in series.patches for file in patch.test_files}
    if all(file in own for line in every for patch in line for file in patch.test_files):
        return []
    sides = (release.on_wheel(target, series, patched=patched) for patched in (False, True))
    before, after = (release.borrowed(torch, every) for torch in sides)
    return [(before[file], after[file]) for file in before if file not in own]


def judge(lab: Lab, series: Series, pairs: Pairs, *, update: bool) -> Behaviours | None:
    """None unless everything has run."""
    found, problems, recorded = {}, [], release.read_record(series.folder)
    for unpatched, patched in pairs:
        before, after, file = lab.result(unpatched), lab.result(patched), patched.file
        if not (before and after):
            return None
        if after.passed:
            found[file] = "upstream" if before.passed else "series"
        elif file in recorded and not update:
            lab.forget(patched)
        for test in lost(before, after, before.tests):
            problems.append(f"{file}::{test} passes only unpatched: {after.result(test).reason}")
            lab.forget(patched)
    if update and found != recorded:
        release.write_record(series.folder, found)
        return Behaviours(found, problems)
    for file in sorted({*found, *recorded}):
        was, now = (one.get(file, "nothing") for one in (recorded, found))
        if was != now:
            problems.append(f"{now} provides {file}, not {was}: to record that, add UPDATE=1")
    return Behaviours(found, problems)
