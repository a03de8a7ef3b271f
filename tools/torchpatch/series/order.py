"""The `series` file: quilt's list of patches, in order."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from torchpatch.errors import Failure
from torchpatch.series.text import read_text

MAX_PATCHES = 5000
PATCH_SUFFIXES = (".patch", ".diff", ".mbox")
_LINE = re.compile(r"(?P<name>.+?)(?P<options>(?:\s+-\S+)*)")


@dataclass(frozen=True)
class Listed:
    name: str
    """The patch file's path, relative to the series' folder."""
    options: tuple[str, ...] = ()
    """quilt's -pN and -R."""


def parse_line(line: str) -> Listed | None:
    """What one line lists; None for a comment or a blank line."""
    found = _LINE.fullmatch(re.sub(r"(^|\s)#.*", "", line).strip())
    if found is None:
        return None
    name = re.sub(r"(?<!\S)\\(?=[#-])", "", found["name"])
    return Listed(name, tuple(found["options"].split()))


def spelled(name: str) -> str:
    """`name` for a line of the file, with a backslash where a comment or an option would start."""
    text = re.sub(r"(?<!\S)(?=#)|(?<=\s)(?=-)", r"\\", name)
    if len(text.splitlines()) != 1 or parse_line(text) != Listed(name):
        raise Failure(f"a series file cannot list {name!r}", "Give the patch another name.")
    return text


def read_order(path: Path) -> list[Listed]:
    lines = read_text(path).split("\n")
    entries = [(number, one) for number, line in enumerate(lines, 1) if (one := parse_line(line))]
    if len(entries) > MAX_PATCHES:
        raise Failure(f"{path} lists {len(entries)} patches, over the limit of {MAX_PATCHES}")
    seen: dict[Path, int] = {}
    for number, listed in entries:
        where = f"{path}:{number}"
        file = Path(os.path.normpath(path.parent / listed.name))
        for option in listed.options:
            if not re.fullmatch(r"-p\d+|-R", option):
                raise Failure(f"{where}: unknown option {option}", "A line may have -pN and -R.")
        if not file.is_relative_to(path.parent.parent):
            raise Failure(
                f"{where}: {listed.name} is outside the series' folder",
                "Keep a patch in that folder, or in one beside it such as ../common.",
            )
        if not os.path.isfile(file):
            fault = "is not a file" if os.path.exists(file) else "does not exist"
            raise Failure(
                f"{where} lists {listed.name}, which {fault}",
                "Restore the file, or remove that line.",
            )
        if file in seen:
            raise Failure(f"{where} lists {listed.name} again, after line {seen[file]}")
        seen[file] = number
    return [listed for _, listed in entries]


def read_topics(path: Path) -> dict[str, list[str]]:
    """The names under each heading, which is a comment that opens a paragraph."""
    topics: dict[str, list[str]] = {}
    heading, opening = "", True
    for line in read_text(path).split("\n"):
        if listed := parse_line(line):
            topics.setdefault(heading, []).append(listed.name)
        elif line.strip() and opening:
            heading = line.strip("# \t")
        opening = not line.strip()
    return topics


def patch_files(folder: Path) -> list[str]:
    """The files in and under `folder` that are meant as patches, by their paths from it."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [str(path.relative_to(folder)) for path in paths if _is_patch(path)]
    return sorted(found)


def _is_patch(path: Path) -> bool:
    if path.suffix.lower() in ("", ".txt", ".eml") and path.is_file():
        with path.open("rb") as file:
            return bool(re.search(rb"(?m)^--- .*\n\+\+\+ ", file.read(1 << 16)))
    return Path(re.sub(r"\.(gz|xz|bz2|zst)$", "", path.name)).suffix.lower() in PATCH_SUFFIXES
