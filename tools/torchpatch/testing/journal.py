"""The record of one test file's run. It is both the cached result and the place to resume."""

import collections
import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    SKIPPED = "skipped"
    XFAILED = "xfailed"
    MISSING = "missing"


FAILING = (Outcome.FAILED, Outcome.CRASHED)


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    seconds: float = 0
    detail: str = ""

    @property
    def reason(self) -> str:
        """The line of the detail that says the most."""
        lines = [line.removeprefix("E  ").strip() for line in self.detail.splitlines()]
        lines = [line for line in lines if line]
        errors = [line for line in lines if line.partition(":")[0].endswith(("Error", "Exception"))]
        telling = lines if self.outcome != Outcome.FAILED else (errors or lines)[::-1]
        return telling[0][:160] if telling else ""


@dataclass(frozen=True)
class Run:
    tests: Mapping[str, Result]
    """Those that have ended, by `Class::name`."""
    collected: tuple[str, ...] | None = None
    unloaded: Result | None = None
    """Why the file could not be imported. It stands for every test in it."""
    running: str | None = None
    starts: int = 0
    timeout: float | None = None
    """The shortest limit that a test has run into."""

    @property
    def complete(self) -> bool:
        return bool(self.unloaded) or (
            self.collected is not None and self.tests.keys() >= set(self.collected)
        )

    @property
    def tally(self) -> str:
        if self.unloaded:
            return f"{self.unloaded.outcome} on import"
        return tally(result.outcome for result in self.tests.values())

    def result(self, test: str) -> Result:
        return self.tests.get(test) or self.unloaded or Result(Outcome.MISSING)


def tally(outcomes: Iterable[Outcome]) -> str:
    counts = collections.Counter(outcomes)
    return ", ".join(f"{counts[one]} {one}" for one in Outcome if counts[one]) or "no tests"


def append(path: Path, **entry: object) -> None:
    # The newline comes first, so that a line which a kill cut short spoils no other.
    with path.open("a") as journal:
        journal.write("\n" + json.dumps(entry))


def read(path: Path) -> Run:
    tests: dict[str, Result] = {}
    collected = unloaded = running = None
    starts, timeouts = 0, []
    for entry in _entries(path):
        if "timeout" in entry:
            timeouts.append(entry["timeout"])
        match entry["event"]:
            case "starting":
                running = None
            case "opened":
                starts += 1
            case "collected":
                collected = tuple(entry["tests"])
            case "unloaded":
                unloaded = Result(Outcome(entry["outcome"]), detail=entry["detail"])
            case "started":
                running = entry["test"]
            case "ended":
                running = None
                result = Result(Outcome(entry["outcome"]), entry["seconds"], entry["detail"])
                tests[entry["test"]] = result
    return Run(tests, collected, unloaded, running, starts, min(timeouts, default=None))


def _entries(path: Path) -> Iterator[dict[str, Any]]:
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):
            if isinstance(entry := json.loads(line), dict) and "event" in entry:
                yield entry
