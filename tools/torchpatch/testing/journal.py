"""The record of one test file's run. It is both the cached result and the place to resume."""

import collections
import contextlib
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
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
NOT_RUN = (Outcome.SKIPPED, Outcome.XFAILED)


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    seconds: float = 0
    detail: str = ""

    @property
    def sound(self) -> bool:
        return self.outcome in (Outcome.PASSED, *NOT_RUN)

    @property
    def reason(self) -> str:
        """The line of the detail that says the most."""
        lines = [line.removeprefix("E  ").strip() for line in self.detail.splitlines()]
        lines = [line for line in lines if line]
        errors = [line for line in lines if line.partition(":")[0].endswith(("Error", "Exception"))]
        telling = lines if self.outcome != Outcome.FAILED else (errors or lines)[::-1]
        return telling[0][:160] if telling else ""


@dataclass
class Run:
    tests: dict[str, Result] = field(default_factory=dict)
    """Those that have ended, by `Class::name`. A script is one test without a name."""
    collected: list[str] | None = None
    defined: int = 0
    hidden: Sequence[str] = ()
    """The test functions, of the `defined` in the file's text, that pytest did not find."""
    unloaded: Result | None = None
    """Why the file could not be imported. It stands for every test in it."""
    running: str | None = None
    timeout: float = math.inf
    """The shortest limit that a test has run into."""

    @property
    def complete(self) -> bool:
        return bool(self.unloaded) or (
            self.collected is not None and self.tests.keys() >= set(self.collected)
        )

    @property
    def sound(self) -> bool:
        return all(one.sound for one in (self.unloaded, *self.tests.values()) if one)

    @property
    def passed(self) -> bool:
        return self.sound and any(one.outcome == Outcome.PASSED for one in self.tests.values())

    @property
    def tally(self) -> str:
        if self.unloaded:
            return f"{self.unloaded.outcome} on import"
        return tally(result.outcome for result in self.tests.values())

    def result(self, test: str) -> Result:
        return self.tests.get(test) or self.unloaded or Result(Outcome.MISSING)

    def lacks(self, name: str) -> bool:
        """Whether `name`, a class or a test, selects nothing."""
        return not any(f"{test}::".startswith((f"{name}::", f"{name}[")) for test in self.tests)


def tally(outcomes: Iterable[Outcome]) -> str:
    counts = collections.Counter(outcomes)
    return ", ".join(f"{counts[one]} {one}" for one in Outcome if counts[one]) or "no tests"


def append(path: Path, **entry: object) -> None:
    # The newline comes first, so that a line which a kill cut short spoils no other.
    with path.open("a") as journal:
        journal.write("\n" + json.dumps(entry))


def read(path: Path) -> Run:
    run = Run()
    for entry in _entries(path):
        run.timeout = min(run.timeout, entry.get("timeout", math.inf))
        run.running = entry["test"] if entry["event"] == "started" else None
        if entry["event"] == "collected":
            run.collected = entry["tests"]
            run.defined, run.hidden = entry["defined"], entry["hidden"]
        elif "outcome" in entry:
            result = Result(Outcome(entry["outcome"]), entry.get("seconds", 0), entry["detail"])
            if entry["event"] == "ended":
                run.tests[entry["test"]] = result
            else:
                run.unloaded = result
    return run


def _entries(path: Path) -> Iterator[dict[str, Any]]:
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):
            if isinstance(entry := json.loads(line), dict) and "event" in entry:
                yield entry
