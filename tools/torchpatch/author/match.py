"""Works out which patch file each commit belongs to."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import git
from torchpatch.author.baseline import Known
from torchpatch.author.commits import Commit, parse, read_each
from torchpatch.author.render import changed_lines, mail_safe
from torchpatch.errors import Failure
from torchpatch.git import history
from torchpatch.series import trailers
from torchpatch.series.patch import Patch
from torchpatch.tree import submodules
from torchpatch.tree.chain import EXTRA_PREFIX, commit_change


@dataclass(frozen=True)
class Group:
    """The commits of one patch file. Only a mailbox has more than one."""

    name: str | None
    """None for a new commit that does not name its file."""
    commits: tuple[Commit, ...]


def is_extra(name: str) -> bool:
    return name.startswith(EXTRA_PREFIX)


def group_commits(
    repo: Path, commits: Sequence[Commit], patches: Mapping[str, Patch], known: Sequence[Known]
) -> list[Group]:
    by_id = {one.commit: one.name for one in known}
    groups: list[Group] = []
    for name, run in itertools.groupby(commits, lambda one: by_id.get(one.id, one.name)):
        if name and name in patches and len(patches[name].changes) > 1:
            groups.append(Group(name, tuple(run)))
        else:
            groups += [Group(name, (commit,)) for commit in run]
    groups = _one_group_a_name(groups, patches)
    claimed = {group.name for group in groups}
    missing = [one for one in known if one.name not in claimed]
    return _recognise(repo, groups, missing)


def _one_group_a_name(groups: list[Group], patches: Mapping[str, Patch]) -> list[Group]:
    """A split copies the trailer. The part that kept the subject keeps the file."""
    owners: dict[str, Group] = {}
    for group in groups:
        if group.name:
            subject = patches[group.name].subject if group.name in patches else None
            owner = owners.setdefault(group.name, group)
            if owner.commits[0].subject != subject == group.commits[0].subject:
                owners[group.name] = group
    return [
        group if owners.get(group.name or "") is group else Group(None, group.commits)
        for group in groups
    ]


def _recognise(repo: Path, groups: list[Group], missing: Sequence[Known]) -> list[Group]:
    """A new message drops the trailer. The commit keeps the file whose subject or diff it has.

    Where several files have that, nothing says which is meant, and it is a new patch.
    """
    if not missing or all(group.name for group in groups):
        return groups
    old = {one.name: read_each(repo, [one.commit])[0] for one in missing}
    marks: list[Callable[[Commit], object]] = [
        lambda commit: commit.subject,
        functools.cache(lambda commit: changed_lines(repo, commit)),
    ]
    for mark, (number, _) in itertools.product(marks, enumerate(groups)):
        if (group := groups[number]).name is None:
            same = [name for name, was in old.items() if mark(was) == mark(group.commits[0])]
            if len(same) == 1:
                groups[number] = Group(same[0], group.commits)
                del old[same[0]]
    return groups


def untouched(repo: Path, commits: Sequence[Commit], known: Known) -> bool:
    """Whether the commits still do what they did when the baseline was taken."""
    if commits[-1].id == known.commit:
        return True
    earlier = list(map(parse, history.last(repo, known.commit, len(commits))))
    return len(earlier) == len(commits) and all(
        old.parents
        and old.as_change() == new.as_change()
        and changed_lines(repo, old) == changed_lines(repo, new)
        for old, new in zip(earlier, commits, strict=True)
    )


def tests_if_it_gives(
    repo: Path, patch: Patch, commits: Sequence[Commit]
) -> dict[str, git.Entry] | None:
    """If the file still gives these commits, what its `Test:` files have to hold for that."""
    if len(patch.changes) != len(commits):
        return None
    tests = {}
    for change, commit in zip(patch.changes, commits, strict=True):
        body = trailers.without(change.body, [trailers.FILENAME])
        if (
            (change.author.name, change.author.email) != (commit.author.name, commit.author.email)
            or change.subject.split() != commit.subject.split()
            or _lines(body) != _lines(commit.body)
        ):
            return None
        try:
            given = commit_change(repo, commit.parent, patch, change)
        except Failure:
            return None
        for path, (_, new) in submodules.differences(repo, given, commit.tree).items():
            apart = path in patch.test_files and path not in patch.paths
            if not (apart and new and new.mode == git.FILE):
                return None
            tests[path] = new
    return tests


def _lines(body: str) -> list[str]:
    return [line.rstrip() for line in mail_safe(body).split("\n")]
