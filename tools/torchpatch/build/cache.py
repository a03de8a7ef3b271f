"""What the cache holds, and freeing it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files
from torchpatch.settings import PROFILES

# The cache may be a folder that others use too, so only these count as ours.
_BY_NAME = ("build", "environments", "lint", "official", "verify")
_WHOLE = ("ccache", "checksums", "downloads", "git", "replacements", "tool-wheels", "uv")


@dataclass(frozen=True)
class Item:
    path: Path
    line: str | None = None
    profile: str | None = None


def items(cache: Path) -> Iterator[Item]:
    for kind in _BY_NAME:
        for path in sorted((cache / kind).glob("*/")):
            if path.is_dir():
                line = re.search(r"\d+\.\d+\.\d+", path.name)
                profile = next((word for word in path.name.split("-") if word in PROFILES), None)
                yield Item(path, line[0] if line else None, profile)
    yield from (Item(cache / kind) for kind in _WHOLE if (cache / kind).is_dir())


def size(folder: Path, counted: set[int]) -> int:
    """Bytes on disk. A file with several links counts only where it is first met."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                status = os.lstat(os.path.join(parent, name))
            except FileNotFoundError:
                continue
            if status.st_ino not in counted:
                counted.add(status.st_ino)
                total += status.st_blocks * 512
    return total


def free(item: Item) -> None:
    """Wait until no run is using the item. Renaming first means a kill leaves no half of it."""
    with files.locked(item.path.with_name(item.path.name + ".lock"), str(item.path)):
        doomed = item.path.with_name(item.path.name + "-deleted")
        files.remove(doomed)
        item.path.rename(doomed)
        files.remove(doomed)
