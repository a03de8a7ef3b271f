"""verify.toml: upstream's suites for a line, the tests left out, and the changes intended."""

import fnmatch
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from torchpatch.errors import Failure
from torchpatch.series.text import read_text

FILE_NAME = "verify.toml"


@dataclass(frozen=True)
class Entry:
    suite: str
    tests: str
    """A glob for `Class::name`, or for `Class` alone."""
    reason: str

    def matches(self, suite: str, test: str) -> bool:
        scopes = (test, test.partition("[")[0], test.partition("::")[0])
        return suite == self.suite and any(fnmatch.fnmatch(one, self.tests) for one in scopes)


@dataclass(frozen=True)
class Plan:
    suites: tuple[str, ...] = ()
    left_out: tuple[Entry, ...] = ()
    intended: tuple[Entry, ...] = ()


def suite_name(text: str) -> str:
    """`dynamo/test_subclasses`, from that or from the file's path."""
    if text.startswith("/") or ".." in PurePosixPath(text).parts:
        raise Failure(f"the suite {text} is outside PyTorch's test folder")
    return text.removeprefix("test/").removesuffix(".py")


def suite_file(suite: str) -> str:
    return f"test/{suite}.py"


def read_plan(folders: Iterable[Path | None]) -> Plan:
    """The sum of the folders' files: the line's, then EXTRA's."""
    plan = Plan()
    for path in (folder / FILE_NAME for folder in folders if folder):
        if path.exists():
            more = _read(path)
            plan = Plan(
                tuple(dict.fromkeys(plan.suites + more.suites)),
                plan.left_out + more.left_out,
                plan.intended + more.intended,
            )
    return plan


def _read(path: Path) -> Plan:
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise Failure(f"{path} is not valid TOML: {error}") from None
    keys = ("suites", "left_out", "intended")
    for key, value in table.items():
        if key not in keys:
            raise Failure(f"{path}: unknown key {key}", f"The keys are: {', '.join(keys)}")
        if not isinstance(value, list):
            raise Failure(f"{path}: {key} must be a list", "See docs/verify.md.")
    suites = table.get("suites", [])
    if not all(isinstance(suite, str) and suite for suite in suites):
        raise Failure(f'{path}: each suite must be a name such as "dynamo/test_subclasses"')
    entries = [_entries(path, key, table.get(key, [])) for key in keys[1:]]
    return Plan(tuple(map(suite_name, suites)), *entries)


def _entries(path: Path, key: str, tables: Sequence[object]) -> tuple[Entry, ...]:
    entries = []
    for number, table in enumerate(tables, 1):
        if not (
            isinstance(table, dict)
            and table.keys() == {"test", "reason"}
            and all(isinstance(value, str) and value.strip() for value in table.values())
            and "::" in table["test"]
        ):
            raise Failure(
                f"{path}: [[{key}]] number {number} needs a test and a reason, and nothing else",
                'For example: test = "test_torch::TestTorch::test_dir"',
            )
        suite, _, tests = table["test"].partition("::")
        entries.append(Entry(suite_name(suite), tests, " ".join(table["reason"].split())))
    return tuple(entries)
