"""How the steps talk to the user; the command line decides where it goes."""

import logging
import re
from collections.abc import Iterable, Sequence

_logger = logging.getLogger("torchpatch")

debug = _logger.debug
info = _logger.info
warn = _logger.warning


def progress(text: str) -> None:
    """Report a state that the next one replaces. It may be dropped."""
    _logger.info(text, extra={"transient": True})


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{number} {noun}{'' if number == 1 else plural}"


def first(lines: Sequence[str], most: int = 20) -> list[str]:
    more = len(lines) - most
    return [*lines[:most], *([f"and {more} more"] if more > 0 else [])]


def some(names: Iterable[str], most: int = 8) -> str:
    """A list that is short enough for a message."""
    return ", ".join(first(list(names), most))


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def without_secrets(text: str) -> str:
    """`text` with the user and the password of each URL hidden. A token can be either."""
    return re.sub(r"(?i)\b(?!ssh://[^/:@]*@)([a-z][a-z0-9+.-]*://)[^/\s]*@", r"\1***@", text)
