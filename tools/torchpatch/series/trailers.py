"""The trailers of a patch's message, and what each one means."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import PurePosixPath

FILENAME = "Patch-Filename"
"""Ties a commit to its file through amends and rebases. It is never in a patch file."""
STATUS = "Upstream-Status"
PULL_REQUEST = "Pull-Request"
SOURCE, PIN = "Torchpatch-Source", "Torchpatch-Pin"
"""In a commit that stands for a release: where its files came from, and upstream's commit."""
OURS = (FILENAME, STATUS, "Test", "Depends", "Prepares", "Needs-Build")
"""Those that mean nothing to upstream."""


@dataclass(frozen=True)
class NamedTest:
    file: str
    only: str = ""
    """`Class::name` or `Class`, where the trailer names less than the whole file."""

    def __str__(self) -> str:
        return f"{self.file}::{self.only}" if self.only else self.file


@dataclass(frozen=True)
class Trailers:
    """What one or more messages say."""

    text: str

    def values(self, key: str) -> list[str]:
        pattern = rf"^{re.escape(key)}:[ \t]*(\S.*?)[ \t]*$"
        return re.findall(pattern, self.text, re.MULTILINE | re.IGNORECASE)

    @property
    def tests(self) -> list[NamedTest]:
        """Some teams use `Test:` for prose, which names no test."""
        found = (re.fullmatch(r"(\S+?\.py)(?:::(\S+))?", value) for value in self.values("Test"))
        return [NamedTest(one[1], one[2] or "") for one in found if one]

    @property
    def test_files(self) -> list[str]:
        """The files that are named whole."""
        return [test.file for test in self.tests if not test.only]

    @property
    def depends(self) -> list[str]:
        return self._patch_names("Depends")

    @property
    def prepares(self) -> list[str]:
        return self._patch_names("Prepares")

    @property
    def needs_build(self) -> bool:
        return bool(self.values("Needs-Build"))

    @property
    def status(self) -> str | None:
        """The whole of `Upstream-Status`, as in `Backport [url]`."""
        return next(iter(self.values(STATUS)), None)

    @property
    def standing(self) -> str:
        """Its first word; empty if there is none."""
        return re.split(r"\W", self.status or "")[0].capitalize()

    @property
    def pull_requests(self) -> list[str]:
        return self.values(PULL_REQUEST)

    @property
    def merged_from(self) -> list[str]:
        """The pull requests that upstream's bot names in a commit when it merges them."""
        return self.values("Pull Request resolved")

    @property
    def filename(self) -> str | None:
        return next(iter(self.values(FILENAME)), None)

    @property
    def prose(self) -> str:
        """What is left without any trailer."""
        return re.sub(r"(?m)^[\w-]+: .*$", "", self.text).strip()

    def stands_for(self, origin: str, commit: str) -> bool:
        return (self.values(SOURCE), self.values(PIN)) == ([origin], [commit])

    def _patch_names(self, key: str) -> list[str]:
        words = re.findall(r"[^,\s]+", " ".join(self.values(key)))
        return [PurePosixPath(word).name for word in words]


def without(text: str, keys: Iterable[str]) -> str:
    return re.sub(rf"(?mi)^(?:{'|'.join(map(re.escape, keys))}):.*\n?", "", text).rstrip()


def with_value(body: str, key: str, value: str) -> str:
    """`body` with this trailer, in the place of one that it has."""
    line = f"{key}: {value}"
    replaced, found = re.subn(rf"(?mi)^{re.escape(key)}:.*$", lambda _: line, body, count=1)
    return replaced if found else appended(body, key, value)


def without_patches(body: str, names: Set[str]) -> str:
    """`body` with these patches taken out of `Depends` and `Prepares`."""

    def shortened(line: re.Match[str]) -> str:
        listed = re.findall(r"[^,\s]+", line[2])
        kept = [one for one in listed if PurePosixPath(one).name not in names]
        joint = ", " if "," in line[2] else " "
        return line[0] if kept == listed else f"{line[1]}: {joint.join(kept)}\n" if kept else ""

    return re.sub(r"(?mi)^(Depends|Prepares):(.*)\n?", shortened, body).rstrip()


def appended(body: str, key: str, value: str) -> str:
    """`body` with one more trailer, in its last paragraph if that holds trailers alone."""
    last_paragraph = body.rpartition("\n\n")[2].splitlines()
    joint = "\n" if all(re.match(r"[\w-]+: ", line) for line in last_paragraph) else "\n\n"
    return f"{body}{joint if body else ''}{key}: {value}"
