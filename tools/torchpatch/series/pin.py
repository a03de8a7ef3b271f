"""base.toml: which PyTorch a line stands on, and where to get it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from torchpatch.errors import Failure
from torchpatch.project import PROFILES
from torchpatch.series.text import check_table, read_toml


@dataclass(frozen=True)
class Part:
    """One file of Debian's archive, and where its contents go in the source tree."""

    path: str
    sha256: str
    into: str = "."
    strip: int = 1
    members: str = "*"
    project: str | None = None
    """Set where the file is a Python project's, and comes from pip's index."""
    profile: str | None = None
    """Set where only one profile needs the file."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name


@dataclass(frozen=True)
class Archive:
    suite: str
    source: Part
    third_party: tuple[Part, ...] = ()

    def parts_for(self, profile: str) -> list[Part]:
        return [part for part in self.third_party if part.profile in (None, profile)]


@dataclass(frozen=True)
class Pin:
    version: str
    commit: str
    repository: str | None = None
    archive: Archive | None = None
    wheels: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each official wheel, by file name."""
    python_sha256: str | None = None
    """A hash of the Python files that all those wheels share, to check an installed torch by."""


_PIN_KEYS = {
    "version": str,
    "commit": str,
    "repository": str,
    "archive": dict,
    "wheels": dict,
    "python_sha256": str,
}
_ARCHIVE_KEYS = {"suite": str, "source": dict, "third_party": list}
_PART_KEYS = {
    "path": str,
    "sha256": str,
    "into": str,
    "strip": int,
    "members": str,
    "project": str,
    "profile": str,
}
_UNUSED_PART_KEYS = {"package": str, "content_sha256": str}
"""Format 1 allows these."""


def read_pin(path: Path) -> Pin:
    if not path.exists():
        raise Failure(
            f"{path} does not exist",
            'It needs two lines: version = "<release>" and commit = "<the full commit id>"',
        )
    table = read_toml(path)
    check_table(path, "", table, _PIN_KEYS, "version", "commit")
    try:
        version = str(Version(table["version"]))
    except InvalidVersion:
        raise Failure(f"{path}: version {table['version']!r} is not a release number") from None
    archive = table.get("archive")
    wheels, sources = table.get("wheels", {}), table.get("python_sha256")
    for name in wheels:
        try:
            parse_wheel_filename(name)
        except InvalidWheelFilename:
            raise Failure(f"{path}: {name} under [wheels] is not a wheel's file name") from None
    return Pin(
        version=version,
        commit=_hexadecimal(path, "commit", table["commit"], 40),
        repository=table.get("repository"),
        archive=None if archive is None else _archive(path, archive),
        wheels={name: _hexadecimal(path, name, value, 64) for name, value in wheels.items()},
        python_sha256=None if sources is None else _hexadecimal(path, "python_sha256", sources, 64),
    )


def _archive(path: Path, table: dict[str, Any]) -> Archive:
    check_table(path, "archive.", table, _ARCHIVE_KEYS, "suite", "source")
    others = tuple(_part(path, "archive.third_party.", one) for one in table.get("third_party", []))
    return Archive(table["suite"], _part(path, "archive.source.", table["source"]), others)


def _part(path: Path, prefix: str, table: Any) -> Part:
    check_table(path, prefix, table, _PART_KEYS | _UNUSED_PART_KEYS, "path", "sha256")
    used: dict[str, Any] = {key: table[key] for key in _PART_KEYS.keys() & table}
    used["sha256"] = _hexadecimal(path, prefix + "sha256", table["sha256"], 64)
    part = Part(**used)
    into = PurePosixPath(part.into)
    if into.is_absolute() or ".." in into.parts:
        raise Failure(f"{path}: {prefix}into = {part.into!r} leaves the source tree")
    if part.profile not in (None, *PROFILES):
        raise Failure(
            f"{path}: {prefix}profile = {part.profile!r} names no profile",
            f"The profiles are: {', '.join(PROFILES)}",
        )
    return part


def _hexadecimal(path: Path, key: str, value: object, digits: int) -> str:
    if not isinstance(value, str) or not re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", value.strip()):
        raise Failure(f"{path}: {key} must be {digits} hexadecimal digits, not {value!r}")
    return value.strip().lower()
