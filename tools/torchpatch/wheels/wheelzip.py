"""Writes wheels: the same bytes from the same members, and no member compressed twice."""

import base64
import contextlib
import csv
import hashlib
import io
import struct
import zipfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

from isal import isal_zlib

from torchpatch import files
from torchpatch.errors import Failure

_CHUNK = 1 << 20
_AT_ONCE = 8
_LAST_BLOCK = b"\x03\x00"  # An empty one, which ends a deflate stream.
_LOCAL_HEADER = struct.Struct("<26xHH")

Record = dict[str, list[str]]
"""The hash and the size of each file, by its path."""


class WheelReader(zipfile.ZipFile):
    """A wheel to copy members from."""

    def __init__(self, path: Path) -> None:
        try:
            super().__init__(path)
        except zipfile.BadZipFile:
            raise Failure(f"{path} is not a wheel") from None
        records = [name for name in self.NameToInfo if name.endswith(".dist-info/RECORD")]
        record = next((name for name in records if name.count("/") == 1), None)
        if record is None:
            self.close()
            raise Failure(f"{path} is not a wheel: it has no RECORD")
        self.dist_info = record.removesuffix("/RECORD")
        self.record = read_record(self.read(record))


class WheelWriter:
    """Adds members in the order given. Made by `writing`."""

    def __init__(self, archive: zipfile.ZipFile, stream: IO[bytes], pool: Executor) -> None:
        self._archive = archive
        self._pool = pool
        self._stream = stream
        self._rows: Record = {}

    def add_bytes(self, name: str, data: bytes, *, executable: bool = False) -> None:
        self._compress(name, io.BytesIO(data), len(data), executable)

    def add_file(self, name: str, path: Path | str) -> None:
        status = Path(path).stat()
        with open(path, "rb") as source:
            self._compress(name, source, status.st_size, bool(status.st_mode & 0o100))

    def copy(self, source: WheelReader, name: str, new_name: str | None = None) -> None:
        """Take a member's compressed bytes as they are."""
        old = source.getinfo(name)
        digest = next(iter(source.record.get(name, ())), "") or record_row(source.read(old))[0]
        info = self._start(new_name or name, bool(old.external_attr >> 16 & 0o100))
        info.compress_type, info.CRC = old.compress_type, old.CRC
        info.file_size, info.compress_size = old.file_size, old.compress_size
        self._stream.write(info.FileHeader(_is_large(old.file_size)))
        assert source.fp
        source.fp.seek(old.header_offset)
        source.fp.seek(sum(_LOCAL_HEADER.unpack(source.fp.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
        left = old.compress_size
        while left:
            chunk = source.fp.read(min(left, _CHUNK))
            if not chunk:
                raise Failure(f"{source.filename} ends in the middle of {name}")
            left -= self._stream.write(chunk)
        self._finish(info, digest)

    def add_record(self, name: str) -> None:
        self.add_bytes(name, write_record(self._rows | {name: ["", ""]}))

    def _compress(self, name: str, source: IO[bytes], size: int, executable: bool) -> None:
        info = self._start(name, executable)
        self._stream.write(info.FileHeader(_is_large(size)))
        digest = hashlib.sha256()
        pending: deque[Future[bytes]] = deque()
        while chunk := source.read(_CHUNK):
            pending.append(self._pool.submit(_deflate, chunk))
            digest.update(chunk)
            info.CRC = isal_zlib.crc32(chunk, info.CRC)
            info.file_size += len(chunk)
            if len(pending) > _AT_ONCE:
                info.compress_size += self._stream.write(pending.popleft().result())
        rest = b"".join(one.result() for one in pending) + _LAST_BLOCK
        info.compress_size += self._stream.write(rest)
        self._stream.seek(info.header_offset)
        self._stream.write(info.FileHeader(_is_large(size)))
        self._stream.seek(0, io.SEEK_END)
        self._finish(info, record_hash(digest.digest()))

    def _start(self, name: str, executable: bool) -> zipfile.ZipInfo:
        info = zipfile.ZipInfo(name, (1980, 1, 1, 0, 0, 0))
        info.external_attr = (0o100755 if executable else 0o100644) << 16
        info.compress_type, info.CRC = zipfile.ZIP_DEFLATED, 0
        info.header_offset = self._stream.tell()
        return info

    def _finish(self, info: zipfile.ZipInfo, digest: str) -> None:
        # zipfile cannot take compressed bytes, but it still writes the central directory.
        self._archive.filelist.append(info)
        self._archive.start_dir = self._stream.tell()
        self._rows[info.filename] = [digest, str(info.file_size)]


@contextlib.contextmanager
def writing(path: Path, dist_info: str) -> Iterator[WheelWriter]:
    """Write a wheel, which appears at `path` only when whole, with `dist_info`/RECORD last."""
    with (
        files.replacing(path) as partial,
        partial.open("wb", buffering=_CHUNK) as stream,
        zipfile.ZipFile(stream, "w") as archive,
        ThreadPoolExecutor(_AT_ONCE) as pool,
    ):
        writer = WheelWriter(archive, stream, pool)
        yield writer
        writer.add_record(f"{dist_info}/RECORD")


def read_record(data: bytes) -> Record:
    return {row[0]: row[1:] for row in csv.reader(io.StringIO(data.decode())) if row}


def write_record(rows: Record) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([name, *rest] for name, rest in rows.items())
    return text.getvalue().encode()


def record_row(data: bytes) -> list[str]:
    return [record_hash(hashlib.sha256(data).digest()), str(len(data))]


def record_hash(sha256: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(sha256).rstrip(b"=").decode()


def _deflate(chunk: bytes) -> bytes:
    """Whole blocks that refer to nothing before them, so that chunks can be joined."""
    compressor = isal_zlib.compressobj(1, isal_zlib.DEFLATED, -15)
    return compressor.compress(chunk) + compressor.flush(isal_zlib.Z_FULL_FLUSH)


def _is_large(size: int) -> bool:
    return size * 1.05 > zipfile.ZIP64_LIMIT
