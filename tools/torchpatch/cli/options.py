"""Options. Each is declared once, and is both a make variable and a flag."""

import math
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from torchpatch.project import DEFAULT_LINE, PROFILES

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Option(Generic[T]):
    name: str
    help: str
    parse: Callable[[str], T]
    """Raises ValueError with what is wrong, as in `is not a program`."""
    default: T
    typed_only: bool = False
    """Set where a variable that was exported for another program could do harm."""
    positional: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.lower().replace("_", "-")

    @property
    def is_switch(self) -> bool:
        return self.parse is _on_or_off


def value(
    name: str, help: str, parse: Callable[[str], T], *, typed_only: bool = False
) -> Option[T | None]:
    return Option(name, help, parse, None, typed_only)


def names(name: str, help: str, *, typed_only: bool = False) -> Option[tuple[str, ...]]:
    """A list that is typed with spaces or commas."""
    return Option(name, help, _words, (), typed_only)


def some_of(name: str, help: str, known: tuple[str, ...]) -> Option[tuple[str, ...]]:
    def parse(text: str) -> tuple[str, ...]:
        return tuple(map(one_of(known), _words(text)))

    return Option(name, f"{help}: {', '.join(known)}", parse, ())


def switch(name: str, help: str, *, typed_only: bool = False) -> Option[bool]:
    return Option(name, help, _on_or_off, False, typed_only)


def one_of(known: tuple[str, ...]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in known:
            raise ValueError(f"is not one of {', '.join(known)}")
        return text

    return parse


def path(text: str) -> Path:
    return Path(os.path.expanduser(text)).resolve()


def program(text: str) -> Path:
    found = shutil.which(os.path.expanduser(text))
    if found is None:
        raise ValueError("is not a program")
    return Path(found).absolute()  # Following the link would leave its environment.


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", text):
        raise ValueError("is not a positive number")
    return int(text)


def positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < 1e6:
        raise ValueError("is not a positive number")
    return number


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^,\s]+", text))


def _on_or_off(text: str) -> bool:
    if text.lower() not in ("0", "no", "false", "off", "1", "yes", "true", "on"):
        raise ValueError("is neither 0 nor 1")
    return text.lower() in ("1", "yes", "true", "on")


LINE = value("LINE", f"the pinned release and its series (default {DEFAULT_LINE})", str)
SERIES = value(
    "SERIES", "a folder with base.toml and series, in place of LINE", path, typed_only=True
)
PROFILE = Option("PROFILE", "dev (default) or release", one_of(PROFILES), "dev")
PYTORCH_SRC = value(
    "PYTORCH_SRC", "a checkout to use, or a URL or mirror to clone", os.path.expanduser
)
DEBIAN_MIRROR = value("DEBIAN_MIRROR", "take the source archive from this mirror of Debian", str)
EXTRA = value("EXTRA", "a folder of your own patches, applied after ours", path)
SKIP = names("SKIP", "patches to leave out")
BASE = value("BASE", "a commit of your fork, descended from the pin, to apply onto", str)
JOBS = value(
    "JOBS", "compilers or test files to run at once (default: from cores and memory)", count
)
PYTHON = value("PYTHON", "the interpreter that the wheel is for", program)
OFFLINE = switch("OFFLINE", "use only what `fetch` cached")

COMMON: tuple[Option[Any], ...] = (
    LINE, SERIES, PROFILE, PYTORCH_SRC, DEBIAN_MIRROR, EXTRA, SKIP, BASE, JOBS, PYTHON, OFFLINE,
)  # fmt: skip
