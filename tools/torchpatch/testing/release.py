"""Runs any line's tests on a release's official wheel, and keeps the record of which pass."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import tomlkit

from torchpatch import files
from torchpatch.build.target import Target
from torchpatch.git.patches import apply_to_file
from torchpatch.series.load import Series
from torchpatch.series.patch import Patch
from torchpatch.series.text import read_toml
from torchpatch.source import official
from torchpatch.testing.content import Content
from torchpatch.testing.journal import Run
from torchpatch.testing.lab import Lab
from torchpatch.testing.overlay import overlay
from torchpatch.testing.tasks import Loose, Task, Torch
from torchpatch.wheels.chain import wheel_chain

HELPERS = "torch/testing/_internal/"
RECORD = "behaviours.toml"
_HEADING = """\
# Tests that pass on this line's wheel though none of its Python patches names them, by who
# provides the behaviour. Written by: make verify ONLY=behaviours UPDATE=1
"""


def run_tests(
    lab: Lab, series: Series, patches: Sequence[Patch], *, patched: bool
) -> dict[str, Run]:
    """The run of each test file of `patches`, with or without the Python patches of `series`."""
    torch = on_wheel(lab.target, series, patched=patched)
    tasks = borrowed(torch, [patches, series.patches])
    tasks = {file: tasks[file] for patch in patches for file in patch.test_files}
    lab.run(tasks.values())
    return {file: run for file, task in tasks.items() if (run := lab.result(task))}


def on_wheel(target: Target, series: Series, *, patched: bool) -> Torch:
    series = series if patched else dataclasses.replace(series, patches=())
    wheel = official.obtain(target.cache, series.pin, target.python)
    chain = wheel_chain(target.cache, series, wheel)
    name = f"the official wheel of {series.pin.version}, {'patched' if patched else 'unpatched'}"
    return overlay(target, series, Content(chain.repo, chain.base, chain.patches), chain.head, name)


def borrowed(torch: Torch, lines: Sequence[Sequence[Patch]]) -> dict[str, Task]:
    """A task for each test file of these lines' patches, on a PyTorch that may lack them."""
    named = {
        file: text for line in lines for one in line for file, text in one.test_contents.items()
    }
    tests, lent = Loose(named), helpers(lines)
    return {file: Task(torch, tests, file, lent=lent) for file in named}


def helpers(lines: Iterable[Sequence[Patch]]) -> Loose:
    """The test helpers that these lines' patches add. Of several versions, the last counts."""
    found: dict[str, bytes] = {}
    for patches in lines:
        with files.scratch() as folder:
            for patch in patches:
                for path in (one for one in patch.paths if one.startswith(HELPERS)):
                    apply_to_file(folder, path, patch.diff, patch.listed.options)
            found |= {str(at.relative_to(folder)): at.read_bytes() for at in folder.rglob("*.py")}
    return Loose(found)


def read_record(line: Path) -> dict[str, str]:
    """For each test file, who provides its behaviour: `upstream`, or `series` as a side effect."""
    return read_toml(line / RECORD) if (line / RECORD).exists() else {}


def write_record(line: Path, record: Mapping[str, str]) -> None:
    files.write(line / RECORD, (_HEADING + tomlkit.dumps(record, sort_keys=True)).encode())
