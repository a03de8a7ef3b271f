"""verify.toml: others' suites for a line, the tests left out, and the changes intended."""

import fnmatch
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from torchpatch.errors import Failure
from torchpatch.series.text import check_table, read_toml

FILE_NAME = "verify.toml"
_KEYS = ("include", "suites", "libraries", "left_out", "intended")


@dataclass(frozen=True)
class Entry:
    suite: str
    tests: str
    """A glob for `Class::name`, or for `Class` alone."""
    reason: str

    def matches(self, test: str) -> bool:
        scopes = (test, test.partition("[")[0], test.partition("::")[0])
        return any(fnmatch.fnmatch(one, self.tests) for one in scopes)


@dataclass
class Plan:
    suites: list[str] = field(default_factory=list)
    libraries: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The name and the SHA-256 of each project's wheel or source distribution."""
    left_out: list[Entry] = field(default_factory=list)
    intended: list[Entry] = field(default_factory=list)


def suite_name(text: str) -> str:
    """`dynamo/test_subclasses` or `library:path`, from that or from the file's path."""
    path = PurePosixPath(text.rpartition(":")[2])
    if path.is_absolute() or ".." in path.parts:
        raise Failure(f"the suite {text} is outside its source")
    return text.removeprefix("test/").removesuffix(".py")


def read_plan(folders: Iterable[Path | None]) -> Plan:
    """The sum of the folders' files: the line's, then EXTRA's."""
    plan, read = Plan(), set()
    paths = [one / FILE_NAME for one in folders if one and (one / FILE_NAME).exists()]
    for path in paths:
        if path.resolve() not in read:
            read.add(path.resolve())
            paths += _add(plan, path)
    plan.suites = list(dict.fromkeys(plan.suites))
    return plan


def _add(plan: Plan, path: Path) -> list[Path]:
    """Add the file to `plan`, and return those that it includes."""
    table = read_toml(path)
    check_table(path, "", table, dict.fromkeys(_KEYS, list))
    if not _are_texts([*table.get("suites", []), *table.get("include", [])]):
        raise Failure(f"{path}: suites and include list names in quotes")
    plan.suites += map(suite_name, table.get("suites", []))
    for one in _tables(path, table, "libraries", file=r"\w+-[^/]+", sha256="[0-9a-f]{64}"):
        plan.libraries[one["file"].partition("-")[0]] = one["file"], one["sha256"]
    for key, entries in (("left_out", plan.left_out), ("intended", plan.intended)):
        for one in _tables(path, table, key, test=".+::.+", reason=".+"):
            suite, _, tests = one["test"].partition("::")
            entries.append(Entry(suite_name(suite), tests, " ".join(one["reason"].split())))
    return [path.parent / name for name in table.get("include", [])]


def _tables(path: Path, table: dict[str, Any], key: str, **forms: str) -> Iterator[dict[str, str]]:
    for number, one in _spread(table.get(key, [])):
        sound = isinstance(one, dict) and one.keys() == forms.keys() and _are_texts(one.values())
        if not (sound and all(re.fullmatch(forms[name], one[name], re.DOTALL) for name in one)):
            raise Failure(
                f"{path}: [[{key}]] number {number} needs a {' and a '.join(forms)}, and no more",
                "docs/verify.md has an example.",
            )
        yield one


def _spread(tables: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """A table that lists several tests stands for one with each."""
    for number, one in enumerate(tables, 1):
        if isinstance(one, dict) and isinstance(one.get("test"), list):
            yield from ((number, one | {"test": test}) for test in one["test"])
        else:
            yield number, one


def _are_texts(values: Iterable[object]) -> bool:
    return all(isinstance(value, str) and value.strip() for value in values)
