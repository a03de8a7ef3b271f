"""What an example is: a function that returns what it got, and what is right."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Pair = tuple[Any, Any]
Function = Callable[[], Pair]


class Unavailable(Exception):
    """The example cannot be tried in this environment."""


@dataclass(frozen=True)
class Example:
    topic: str
    summary: str
    function: Function
    ranks: int
    """The size of the Gloo group that it runs in; 0 for none."""

    def describe(self) -> dict[str, str]:
        return {"name": self.function.__name__, "topic": self.topic, "summary": self.summary}


EXAMPLES: list[Example] = []


def example(topic: str, summary: str, ranks: int = 0) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        EXAMPLES.append(Example(topic, summary, function, ranks))
        return function

    return register


def outcome(function: Callable[[], object], *errors: type[Exception]) -> str:
    """For calls that ought to be refused with one of `errors`."""
    try:
        function()
    except errors:
        return "refused"
    return "accepted"


def difference(got: object, right: object) -> str:
    """Empty if the two agree."""
    got, right = _plain(got), _plain(right)
    return "" if _agree(got, right) else f"got {got}, not {right}"[:400]


def _plain(value: Any) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def _agree(got: object, right: object) -> bool:
    if isinstance(got, list) and isinstance(right, list):
        return len(got) == len(right) and all(map(_agree, got, right))
    if isinstance(got, float) and isinstance(right, (int, float)):
        return math.isclose(got, right, rel_tol=1e-5, abs_tol=1e-6)
    return got == right
