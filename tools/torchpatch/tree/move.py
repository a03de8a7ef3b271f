"""Moves a work tree from one commit to another, writing only the files that differ.

All that needs disk space is made first, beside the tree. Then the intent is recorded, and
the rest is renames, each of which can be repeated. So a full disk changes nothing, and a
run that is killed is finished by the next.
"""

import contextlib
import dataclasses
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.errors import UNCHANGED, Failure
from torchpatch.git import editing
from torchpatch.tree import disk, submodules
from torchpatch.tree.obstacles import Changes, find_obstacles
from torchpatch.tree.state import State, folder, read_state, write_state

MOVED = "torchpatch apply"
"""What the reflog calls a move."""


def move(repo: Path, old: str, state: State, *, resuming: bool = False) -> int:
    """Take the files, the index and HEAD from `old` to where `state` says; count the files.

    The caller holds the checkout's lock.
    """
    new = state.moving_to or state.head
    changes = git.differences(repo, old, new)
    if found := list(dict.fromkeys(_obstacles(repo, changes, resuming))):
        raise Failure(
            f"applying would overwrite your work in {repo}",
            *log.first(found, 10),
            UNCHANGED,
            "Move it aside (git stash --include-untracked), or commit it and run: make export",
        )
    staging = folder(repo) / "staging"
    index = git.private_path(repo, "index")
    index_lock = index.with_name("index.lock")
    if resuming:
        _break_own_locks(repo, index_lock, staging / "index", new)
    if index_lock.exists():
        raise Failure(f"git is at work in {repo}", UNCHANGED, f"If it is not, delete {index_lock}")
    files.remove(staging)
    staging.mkdir(parents=True)
    try:
        staged = _stage(repo, staging, index, changes)
        write_state(repo, dataclasses.replace(state, moving_from=old))
    except BaseException:
        files.remove(staging)
        raise
    _replace_files(repo, changes, staged)
    move_submodules(repo, changes)
    editing.refresh_index(repo, staging / "index")
    os.link(staging / "index", index_lock)
    index_lock.replace(index)
    if git.resolve(repo, "HEAD") != new:
        editing.set_ref(repo, "HEAD", new, MOVED, old)
    write_state(repo, dataclasses.replace(state, moving_from=None, moving_to=None))
    files.remove(staging)
    return len(changes)


def settled_state(repo: Path) -> State | None:
    """The checkout's state, after finishing a move that was cut off. The caller holds the lock."""
    state = read_state(repo)
    if state is None:
        return None
    if state.moving_from is None:
        write_state(repo, state)  # For its ref, which an export sets last.
        return state
    if git.resolve(repo, "HEAD") in (state.moving_from, state.moving_to or state.head):
        log.info("Finishing an earlier run that was cut off")
        move(repo, state.moving_from, state, resuming=True)
    else:
        write_state(repo, dataclasses.replace(state, moving_from=None, moving_to=None))
    return read_state(repo)


def move_submodules(repo: Path, changes: Changes) -> None:
    for name, head, new in _submodule_moves(repo, changes):
        editing.detach(repo / name)
        move(repo / name, head, State(new, new))


def _submodule_moves(repo: Path, changes: Changes) -> Iterator[tuple[str, str, str]]:
    """Each submodule that has to follow, with the commits that it is at and goes to."""
    for name, old, new in submodules.moved(repo, changes):
        settled_state(repo / name)
        head = git.resolve(repo / name, "HEAD")
        patched = any(one and submodules.is_local(repo / name, one) for one in (old, new))
        if head and head != new and (head == old or patched):
            yield name, head, new


def _obstacles(repo: Path, changes: Changes, resuming: bool) -> Iterator[str]:
    yield from find_obstacles(repo, changes, resuming=resuming)
    for name, head, new in _submodule_moves(repo, changes):
        inner, was = repo / name, changes[name][0]
        if (was is None or head != was.oid) and submodules.is_users(inner, head):
            yield f"{name} has commits of yours"
        lines = _obstacles(inner, git.differences(inner, head, new), False)
        yield from (f"{name}/{line}" for line in lines)


def _stage(repo: Path, staging: Path, index: Path, changes: Changes) -> dict[str, Path]:
    """Make the new files and the new index in `staging`."""
    wanted = {
        name: new
        for name, (_, new) in changes.items()
        if new and new.mode != git.SUBMODULE and disk.entry_on_disk(repo / name) != new
    }
    staged = {name: staging / str(number) for number, name in enumerate(wanted)}
    blobs = git.read_blobs(repo, (entry.oid for entry in wanted.values()))
    for (name, entry), data in zip(wanted.items(), blobs, strict=True):
        disk.create(staged[name], entry.mode, data)
    if index.exists():
        shutil.copy2(index, staging / "index")
    git.update_index(repo, staging / "index", {name: new for name, (_, new) in changes.items()})
    return staged


def _replace_files(repo: Path, changes: Changes, staged: dict[str, Path]) -> None:
    for name, (_, new) in changes.items():
        path = repo / name
        behind_link = path.parent.resolve() != path.parent
        if (new is None or new.mode == git.SUBMODULE) and not behind_link:
            if path.is_symlink() or path.is_file():
                path.unlink()
            elif new is None:
                with contextlib.suppress(OSError):  # A submodule that holds files stays.
                    path.rmdir()
            files.prune_empty_parents(path, repo)
    for name, (_, new) in changes.items():
        if new and new.mode == git.SUBMODULE:
            (repo / name).mkdir(parents=True, exist_ok=True)
    for name, source in staged.items():
        path = repo / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)  # Checked to hold no file.
        _rename(source, path)


def _rename(source: Path, path: Path) -> None:
    try:
        source.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # A linked work tree can be on another disk than its git folder.
        with files.replacing(path) as partial:
            shutil.copy(source, partial, follow_symlinks=False)


def _break_own_locks(repo: Path, index_lock: Path, staged_index: Path, head: str) -> None:
    """Remove the locks that the killed run held."""
    if index_lock.exists() and staged_index.exists() and index_lock.samefile(staged_index):
        index_lock.unlink()
    staged_index.with_suffix(".lock").unlink(missing_ok=True)
    for ref in filter(None, ["HEAD", editing.branch(repo)]):
        lock = git.private_path(repo, ref + ".lock")
        if lock.exists() and lock.read_text().strip() in ("", head):
            lock.unlink()
