"""docs/patches.md, made from the patches' subjects and trailers."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchpatch import log
from torchpatch.series.load import Series
from torchpatch.series.order import parse_line
from torchpatch.series.patch import Patch
from torchpatch.series.text import read_text

PAGE = "docs/patches.md"
_INTRODUCTION = """\
# The patches

<!-- Generated from the patches' trailers by `make lint FIX=1`. Edit those, not this page. -->

Each line's patches, in the order in which they apply. A patch's own message says why it exists.
`make wheel` takes those marked Python, and `make build` takes them all. To leave one out, set
`SKIP` to its name and to the names of those that depend on it.

| Upstream status | Meaning |
|---|---|
| Pending | not yet sent to PyTorch |
| Submitted | a pull request is open |
| Backport | a later PyTorch has this behaviour; the patch is our own implementation of it |
| Inappropriate | not for upstream, for the reason given |
"""
_HEADER = "| Patch | Change | Kind | Upstream status | Depends on | Tests |\n" + "|---" * 6 + "|"


def render(root: Path, lines: Sequence[Series]) -> bytes:
    parts = [_INTRODUCTION.rstrip()]
    for series in lines:
        parts += [f"## PyTorch {series.line}", f"{log.count(len(series.patches), 'patch')}."]
        for title, patches in _groups(series):
            rows = "\n".join(_row(root, patch) for patch in patches)
            parts += [*([f"### {title}"] if title else []), f"{_HEADER}\n{rows}"]
    return "\n\n".join(parts).encode(errors="replace") + b"\n"


def _groups(series: Series) -> Iterator[tuple[str, list[Patch]]]:
    """The patches under each comment that opens a paragraph of the series file."""
    by_name = {patch.listed.name: patch for patch in series.patches}
    title, opening = "", True
    group: list[Patch] = []
    for line in read_text(series.folder / "series").splitlines():
        if listed := parse_line(line):
            group.append(by_name[listed.name])
        elif line.strip() and opening:
            if group:
                yield title, group
            title, group = line.strip("# \t"), []
        opening = not line.strip()
    if group:
        yield title, group


def _row(root: Path, patch: Patch) -> str:
    tests = [
        _link(root, patch.test_files[test]) if test in patch.test_files else f"`{test}`"
        for test in map(str, patch.trailers.tests)
    ]
    cells = [
        _link(root, patch.path),
        _escaped(patch.subject),
        "Python" if patch.python_only else "C++",
        _status(patch.trailers.status or ""),
        ", ".join(name.removesuffix(".patch") for name in patch.trailers.depends),
        ", ".join(
            tests + [f"prepares {name.removesuffix('.patch')}" for name in patch.trailers.prepares]
        ),
    ]
    return f"| {' | '.join(cells)} |"


def _link(root: Path, path: Path) -> str:
    return f"[{path.name}](../{path.relative_to(root).as_posix()})"


def _status(text: str) -> str:
    if found := re.fullmatch(r"(\w+) \[(https?://\S+)\]", text):
        return f"[{found[1]}]({found[2]})"
    return _escaped(text)


def _escaped(text: str) -> str:
    return re.sub(r"[|<*]|(?<!\w)_(?=\w*_\b)", r"\\\g<0>", text)
