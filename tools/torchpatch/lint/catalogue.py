"""docs/patches.md: each behaviour, which is one test file, against the lines."""

import re
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchpatch.markdown import escaped
from torchpatch.series.load import Series
from torchpatch.series.order import read_topics
from torchpatch.series.patch import Patch
from torchpatch.testing.content import named_tests
from torchpatch.testing.release import read_record

PAGE = "docs/patches.md"
_INTRODUCTION = """\
# What each line fixes

<!-- Written by `make lint FIX=1`, from the patches and each line's behaviours.toml. -->

Each behaviour links to its test, which is the same on every line. **patch** is in `make wheel` and
`make build`, and **build** in `make build` alone; each links to its patch, whose name `SKIP` takes.
**upstream** passes on the official release, and **series** through that line's other patches. An
empty cell does not pass. A behaviour marked * is our own implementation of a later release's.
"""


def render(root: Path, lines: Sequence[Series]) -> str:
    """`lines` are oldest first. A behaviour is worded and placed as the newest one has it."""
    topics: dict[str, dict[str, Patch]] = {}
    seen: set[str] = set()
    for topic, patch in (pair for series in reversed(lines) for pair in _by_topic(series)):
        for file in (file for file in named_tests([patch]) if file not in seen):
            topics.setdefault(topic, {})[file] = patch
            seen.add(file)
    columns = [_column(root, series) for series in lines]
    rows = [["Behaviour", *(escaped(one.line) for one in lines)], ["---"] * (len(lines) + 1)]
    for topic, tests in topics.items():
        rows += [[f"**{escaped(topic)}**", *[""] * len(lines)]] if topic else []
        for file, patch in tests.items():
            rows.append([_title(root, file, patch), *(one.get(file, "") for one in columns)])
    return "\n".join([_INTRODUCTION, *(f"| {' | '.join(row)} |" for row in rows), ""])


def _by_topic(series: Series) -> Iterator[tuple[str, Patch]]:
    patches = {patch.listed.name: patch for patch in series.patches}
    for topic, names in read_topics(series.folder / "series").items():
        yield from ((topic, patches[name]) for name in names)


def _column(root: Path, series: Series) -> dict[str, str]:
    """What the wheel has counts before what only a build has."""
    cells: tuple[dict[str, str], ...] = ({}, {})
    for patch in series.patches:
        cell = _link(root, "patch" if patch.python_only else "build", patch.path)
        cells[patch.python_only].update(dict.fromkeys(named_tests([patch]), cell))
    return cells[False] | read_record(series.folder) | cells[True]


def _title(root: Path, file: str, patch: Patch) -> str:
    text = re.sub(r"^\[.*?\] ", "", patch.subject)
    text = escaped(text + f" ({Path(file).stem})" * (len(patch.trailers.tests) > 1))
    text = _link(root, text, patch.test_files[file]) if file in patch.test_files else text
    return text + " \\*" * (patch.trailers.standing == "Backport")


def _link(root: Path, text: str, path: Path) -> str:
    return f"[{text}](../{urllib.parse.quote(path.relative_to(root).as_posix())})"
