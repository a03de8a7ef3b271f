"""Keeps a plain folder in step with git trees, writing only the files that differ."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git
from torchpatch.tree import disk


@dataclass(frozen=True)
class Contents:
    """The files that a folder should hold."""

    entries: Mapping[str, git.Entry]
    repositories: Mapping[str, Path]
    """Which repository has the blobs under each path prefix; "" is the outermost."""


def sync(contents: Contents, folder: Path, record: Path) -> list[str]:
    """Make `folder` hold `contents`, and return the paths that had to be looked at.

    Files that no sync put there, such as a build's outputs, stay. `record` remembers the rest.
    """
    known = files.read_json(record) if folder.exists() else {}
    wanted = {name: f"{entry.mode} {entry.oid}" for name, entry in contents.entries.items()}
    gone = [name for name in known if name not in wanted]
    stale = [name for name, value in wanted.items() if known.get(name) != value]
    if not gone and not stale:
        return []
    # Until the end these are unknown, so that a kill leaves them to be looked at again.
    files.write_json(record, known | dict.fromkeys([*gone, *stale], ""))
    for name in gone:
        if (folder / name).is_symlink() or (folder / name).is_file():
            (folder / name).unlink()
            files.prune_empty_parents(folder / name, folder)
    differing = defaultdict(list)
    innermost_first = sorted(contents.repositories, key=len, reverse=True)
    for name in stale:
        if disk.entry_on_disk(folder / name) != contents.entries[name]:
            differing[next(filter(name.startswith, innermost_first))].append(name)
    for prefix, names in differing.items():
        blobs = git.read_blobs(
            contents.repositories[prefix], (contents.entries[name].oid for name in names)
        )
        for name, data in zip(names, blobs, strict=True):
            put(folder / name, contents.entries[name].mode, data)
    files.write_json(record, wanted)
    return [*gone, *stale]


def put(path: Path, mode: str, data: bytes) -> None:
    """Replace whatever is at `path`, without writing through a link."""
    path.parent.mkdir(parents=True, exist_ok=True)
    files.remove(path)
    disk.create(path, mode, data)
