"""Reads the files that users type, however their editor saved them."""

import codecs
from pathlib import Path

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
