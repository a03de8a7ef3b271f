"""Turns patch files into commits that git can merge, even where a patch does not apply.

A three-way merge needs the text that a patch was written against. That is the result of the
patches before it, or else its parent from the last apply, or else a guess: today's files with
each hunk's old lines put where they fit best.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import git, log
from torchpatch.author.baseline import Known
from torchpatch.series.mail import MAINTAINERS, Change
from torchpatch.series.patch import Patch
from torchpatch.tree.chain import Conflict, apply_change, commit_message, filename_trailer

_FILE = re.compile(rb'(?m)^--- "?([^\t\n"]+).*\n\+\+\+ "?([^\t\n"]+).*\n(?=@@ )')
_HUNK = re.compile(rb"(?m)^@@ -(\d+)(?:,(\d+))? .*\n")


@dataclass(frozen=True)
class Hunk:
    start: int
    old_lines: list[bytes]
    ends_file: bool


def make_picks(
    repo: Path, base: str, patches: Sequence[Patch], earlier: Sequence[Known]
) -> dict[str, list[str]]:
    """The commits of each patch, each on a parent that it applies to."""
    last_commits = {one.name: one.commit for one in earlier}
    picks: dict[str, list[str]] = defaultdict(list)
    previous = base
    for patch in patches:
        name = filename_trailer(patch)
        log.progress(f"Reading {patch.name}")
        for number, change in enumerate(patch.changes):
            then = name in last_commits and f"{last_commits[name]}~{len(patch.changes) - number}"
            previous = _pick(repo, patch, change, previous, then or None)
            picks[name].append(previous)
    return dict(picks)


def _pick(repo: Path, patch: Patch, change: Change, previous: str, then: str | None) -> str:
    for parent in (previous, then and git.resolve(repo, then)):
        try:
            if parent:
                return _commit_on(repo, patch, change, parent)
        except Conflict:
            continue
    try:
        return _commit_on(repo, patch, change, _guess_parent(repo, patch, change, previous))
    except Conflict as error:
        raise Conflict(
            patch,
            f"{error.cause}, and what it was written against is not known",
            "Nothing was changed.",
            "Take it out of the series file, apply the rest, and make its change anew.",
        ) from None


def _commit_on(repo: Path, patch: Patch, change: Change, parent: str) -> str:
    with git.temporary_index(repo, parent) as index:
        apply_change(repo, index, patch, change, patch.name)
        tree = git.text(repo, "write-tree", index=index)
    message = commit_message(patch, change)
    return git.commit_tree(repo, tree, parent, message, change.author, MAINTAINERS)


def _guess_parent(repo: Path, patch: Patch, change: Change, near: str) -> str:
    strip = next((int(one[2:]) for one in patch.listed.options if one.startswith("-p")), 1)
    present = git.list_tree(repo, near)
    entries: dict[str, git.Entry | None] = {}
    _, *parts = _FILE.split(change.diff)
    for old, new, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        names = [os.fsdecode(one).split("/", strip)[-1] for one in (old, new)]
        if old == b"/dev/null":
            entries[names[1]] = None
            continue
        path = names[1] if names[0] not in present and names[1] in present else names[0]
        entry = present.get(path) if new != b"/dev/null" else None
        data = git.run(repo, "cat-file", "blob", entry.oid).stdout if entry else b""
        guessed = git.write_blob(repo, _with_old_lines(data, list(_hunks(text))))
        entries[path] = git.Entry(entry.mode if entry else git.FILE, guessed)
    with git.temporary_index(repo, near) as index:
        git.update_index(repo, index, entries)
        tree = git.text(repo, "write-tree", index=index)
    return git.commit_tree(repo, tree, near, b"Before the patch\n", MAINTAINERS, MAINTAINERS)


def _hunks(text: bytes) -> Iterator[Hunk]:
    _, *parts = _HUNK.split(text)
    for start, size, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        old: list[bytes] = []
        last_mark = b""
        for mark, line, no_newline in re.findall(rb"([-+ ]?)(.*\n)(\\.*\n)?", body):
            if mark != b"+":
                if len(old) == int(size or 1):
                    break
                old.append(line[:-1] if no_newline else line)
            last_mark = mark
        yield Hunk(int(start) - 1, old, ends_file=last_mark in (b"+", b"-"))


def _with_old_lines(data: bytes, hunks: Sequence[Hunk]) -> bytes:
    lines = re.findall(rb".*\n|.+", data)
    places = defaultdict(list)
    for number, line in enumerate(lines):
        places[line].append(number)
    result, done = [], 0
    for hunk in hunks:
        votes = Counter({max(hunk.start, done): 0})
        for offset, line in enumerate(hunk.old_lines):
            for number in places[line]:
                if number - offset >= done:
                    votes[number - offset] += len(line.strip())
        at = max(votes, key=lambda at: (votes[at], -abs(at - hunk.start)))
        # git holds a hunk without context above or below it to that end of the file.
        kept = lines[done:at] if hunk.start > 0 else []
        result += kept + hunk.old_lines
        done = len(lines) if hunk.ends_file else at + len(hunk.old_lines)
    return b"".join(result + lines[done:])
