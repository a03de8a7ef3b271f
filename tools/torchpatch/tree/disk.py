"""Reads and writes a git entry as a file on disk, byte for byte."""

import hashlib
import os
import stat
from pathlib import Path

from torchpatch import git


def entry_on_disk(path: Path) -> git.Entry | None:
    """What `path` would be in git, with no conversion. None for a folder or for nothing."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(mode):
        return None
    if stat.S_ISLNK(mode):
        return git.Entry(git.SYMLINK, blob_id(os.fsencode(os.readlink(path))))
    if not stat.S_ISREG(mode):
        return git.Entry("special", "")
    return git.Entry(git.EXECUTABLE if mode & 0o100 else git.FILE, blob_id(path.read_bytes()))


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


def create(path: Path, mode: str, data: bytes) -> None:
    """Make a file or a link where there is nothing yet."""
    if mode == git.SYMLINK:
        path.symlink_to(os.fsdecode(data))
        return
    permissions = 0o777 if mode == git.EXECUTABLE else 0o666
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as file:
        file.write(data)
