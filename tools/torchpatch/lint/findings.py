"""What a check found, and how to tell what is new in it."""

import collections
import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    linter: str
    message: str
    path: str = ""
    line: int | None = None
    source: str = ""
    """The line's text, by which the finding is known again after the line has moved."""
    broken: bool = False
    """Whether the linter failed to check, as opposed to finding a fault."""

    @property
    def identity(self) -> tuple[str, ...]:
        message = re.sub(r"\blines? \d+", "line", self.message)
        return self.linter, self.path, message, self.source.strip()

    def __str__(self) -> str:
        where = self.path + (f":{self.line}" if self.line else "")
        return f"{where}{': ' if where else ''}{self.linter}: {self.message}"


Findings = dict[str, list[Finding]]
"""By what has to be changed: a patch's name, or a part of the project."""


def introduced(before: Iterable[Finding], after: Iterable[Finding]) -> list[Finding]:
    old = collections.Counter(one.identity for one in before if not one.broken)
    new = []
    for finding in after:
        if old[finding.identity] > 0:
            old[finding.identity] -= 1
        else:
            new.append(finding)
    return new
