"""Edits a `series` file, keeping its comments and moving as few lines as it can."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from torchpatch.series.order import parse_line, patch_files, spelled
from torchpatch.series.text import read_text


def relist(
    folder: Path,
    before: Sequence[str],
    after: Sequence[str],
    rewritten: Mapping[str, str],
) -> bytes | None:
    """The file once the patches `before` have become `after`; None if it needs no change.

    Lines for other patches stay where they are. A `rewritten` patch gets the name
    that it maps to, and loses its -pN or -R.
    """
    path = folder / "series"
    if not path.exists() and sorted(after) == list(after) and "/" not in "".join(after):
        return None
    text = read_text(path) if path.exists() else "\n".join(map(spelled, patch_files(folder)))
    old = text.removesuffix("\n").split("\n") if text else []
    blocks = difflib.SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    staying = {name for start, _, size in blocks for name in before[start : start + size]}
    texts = {name: line for line in old if (name := _name(line))}
    staying &= texts.keys()
    leaving = {*before, *after} - staying
    lines = [line for line in old if _name(line) not in leaving]
    for number, name in enumerate(after):
        if name not in staying:
            position = _position([_name(line) for line in lines], after, number)
            lines.insert(position, texts.get(name) or spelled(name))
    lines = [_edited(line, rewritten) for line in lines]
    if lines == old:
        return None
    return _saved(path, lines)


def renamed(folder: Path, names: Mapping[Path, str]) -> bytes:
    """The file with other names in the place of these patch files."""
    lines = read_text(folder / "series").removesuffix("\n").split("\n")
    paths = {name: Path(os.path.normpath(folder / name)) for name in map(_name, lines) if name}
    for number, line in enumerate(lines):
        if (name := _name(line)) and paths[name] in names:
            lines[number] = line.replace(spelled(name), spelled(names[paths[name]]), 1)
    return _saved(folder / "series", lines)


def _saved(path: Path, lines: Sequence[str]) -> bytes:
    ending = "\r\n" if path.exists() and b"\r\n" in path.read_bytes() else "\n"
    return os.fsencode("".join(line + ending for line in lines))


def _name(line: str) -> str | None:
    listed = parse_line(line)
    return listed.name if listed else None


def _position(names: list[str | None], after: Sequence[str], number: int) -> int:
    """Beside its neighbour in `after`; a patch with nothing above it goes last."""
    following = [name for name in after[number + 1 :] if name in names]
    if not following:
        return len(names)
    return names.index(after[number - 1]) + 1 if number else names.index(following[0])


def _edited(line: str, rewritten: Mapping[str, str]) -> str:
    listed = parse_line(line)
    if listed is None or listed.name not in rewritten:
        return line
    indent, _, rest = line.partition(spelled(listed.name))
    for option in listed.options:
        rest = rest.partition(option)[2]
    return indent + spelled(rewritten[listed.name]) + rest
