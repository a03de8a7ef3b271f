"""Finds what of the user's a move would destroy."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from torchpatch import git
from torchpatch.git import editing
from torchpatch.tree.disk import entry_on_disk

Changes = Mapping[str, tuple[git.Entry | None, git.Entry | None]]


def find_obstacles(repo: Path, changes: Changes, *, resuming: bool) -> Iterator[str]:
    """Yield a line for each. A path may be as it was or, after a kill, as it will be."""
    staged = git.list_index(repo)
    for name, (old, new) in changes.items():
        path = repo / name
        if staged.get(name) not in (old, new):
            yield f"{name} has staged changes"
        elif blocker := _file_above(repo, name, changes):
            if new:
                yield f"{blocker} is in the way of {name}"
        elif path.is_dir() and not path.is_symlink():
            if new and new.mode != git.SUBMODULE and _holds_other_files(repo, path, changes):
                yield f"{name} is a folder that holds files of yours"
        elif (found := entry_on_disk(path)) is None:
            if old and new and old.mode != git.SUBMODULE and not resuming:
                yield f"{name} was deleted"
        elif old is None:
            if not (resuming and found == new):
                yield f"{name} is an untracked file"
        elif found not in (old, new) and not _only_converted(repo, name, found, old):
            yield f"{name} has uncommitted edits"


def _file_above(repo: Path, name: str, changes: Changes) -> str | None:
    """A file or a link of the user's where `name` needs a folder."""
    for parent in reversed([*above(name)]):
        if (repo / parent).is_symlink() or (repo / parent).is_file():
            return None if parent in changes else parent
    return None


def _holds_other_files(repo: Path, folder: Path, changes: Changes) -> bool:
    inside = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return any(str(path.relative_to(repo)) not in changes for path in inside)


def _only_converted(repo: Path, name: str, found: git.Entry, old: git.Entry) -> bool:
    """Whether the user's git sees `old` there."""
    if found.mode not in (git.FILE, git.EXECUTABLE):
        return False
    seen = editing.as_the_user_sees(repo, name, found, old.mode)
    return seen.mode == old.mode and old.oid in (seen.oid, found.oid)


def above(name: str) -> Iterator[str]:
    """The folders that hold `name`, innermost first."""
    while name := name.rpartition("/")[0]:
        yield name
