"""Reads the files that users type, however their editor saved them."""

import codecs
import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torchpatch.errors import Failure

MIB = 1 << 20


def read_bytes(path: Path, limit: int) -> bytes:
    """The file's bytes without a byte order mark; UTF-16 is turned into UTF-8."""
    if not path.is_file():
        raise Failure(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    if path.stat().st_size > limit:
        raise Failure(f"{path} is over the limit of {limit // MIB} MiB")
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            return data.decode("utf-16").encode()
        except UnicodeError:
            raise Failure(f"{path} is damaged UTF-16 text", "Save it as UTF-8.") from None
    return data.removeprefix(codecs.BOM_UTF8)


def read_text(path: Path) -> str:
    data = read_bytes(path, MIB)
    if b"\0" in data:
        raise Failure(f"{path} is not a text file", "Save it as UTF-8.")
    return data.decode(errors="surrogateescape").replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise Failure(f"{path} is not valid TOML: {error}") from None


def check_table(
    path: Path, prefix: str, table: Any, kinds: Mapping[str, type], *required: str
) -> None:
    """Refuse a key that is unknown, missing or of the wrong kind. `prefix` names the table."""
    if not isinstance(table, dict):
        raise Failure(f"{path}: each {prefix.rstrip('.')} must be a table")
    for key, value in table.items():
        if key not in kinds:
            close = difflib.get_close_matches(key.lower(), kinds, 1)
            advice = f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(kinds)}"
            raise Failure(f"{path}: unknown key {prefix}{key}", advice)
        if not isinstance(value, kinds[key]):
            wanted = {str: "text in quotes", int: "a number", dict: "a table", list: "a list"}
            raise Failure(f"{path}: {prefix}{key} must be {wanted[kinds[key]]}")
    for key in required:
        if key not in table:
            raise Failure(f"{path}: the key {prefix}{key} is missing")
