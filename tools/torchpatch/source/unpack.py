"""Reads the files out of a source archive."""

import fnmatch
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from torchpatch import git
from torchpatch.errors import Failure
from torchpatch.series.pin import Part


def members(file: Path, part: Part) -> Iterator[tuple[str, str, bytes]]:
    """Yield (path, git mode, data) for what `part` takes from `file`."""
    try:
        with tarfile.open(file) as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                steps = name.parts[part.strip :]
                if not steps or member.isdir() or not fnmatch.fnmatchcase(str(name), part.members):
                    continue
                if name.is_absolute() or ".." in steps or "\n" in member.name:
                    raise Failure(f"{file.name} holds {member.name!r}, which leaves the tree")
                if ".git" in steps:
                    continue
                if member.issym():
                    yield "/".join(steps), git.SYMLINK, os.fsencode(member.linkname)
                elif content := archive.extractfile(member):
                    mode = git.EXECUTABLE if member.mode & 0o100 else git.FILE
                    yield "/".join(steps), mode, content.read()
    except tarfile.TarError as error:
        raise Failure(f"{file} is not a readable archive: {error}") from None
