"""The user's work in a checkout that was applied earlier."""

import dataclasses
import re
from pathlib import Path

from torchpatch import git, log
from torchpatch.author.baseline import by_name, read_baseline
from torchpatch.author.commits import Commit, read_commits
from torchpatch.author.plan import Choices, Plan
from torchpatch.errors import NOTHING_CHANGED, NOTHING_WRITTEN, Failure
from torchpatch.series.load import Selection, Series
from torchpatch.tree.state import State


def whole(selection: Selection) -> Selection:
    """The series as its files list it. The baseline knows what SKIP left out of the checkout."""
    return dataclasses.replace(selection, skip=())


def commits_above(repo: Path, base: str) -> list[Commit]:
    """The commits from `base` to HEAD, which must be a line of finished ones."""
    if not git.is_ancestor(repo, base, "HEAD"):
        raise Failure(
            f"{repo} is not on {base[:12]}, the base that the series was applied to",
            NOTHING_WRITTEN,
            "Go back to the patched branch. To change the base, use: make rebase",
        )
    commits = read_commits(repo, base, "HEAD")
    for commit in commits:
        if len(commit.parents) != 1:
            problem, advice = "is a merge", f"Make the history a line: git rebase {base[:12]}"
        elif re.match(r"(fixup|squash|amend)! ", commit.subject):
            problem, advice = "is a fixup", f"Fold it in: git rebase -i --autosquash {base[:12]}"
        else:
            continue
        raise Failure(f"the commit {commit.label} {problem}", NOTHING_WRITTEN, advice)
    return commits


def plan_for(repo: Path, series: Series, state: State, choices: Choices) -> Plan:
    commits, tree = [], git.tree_of(repo, state.base)
    for commit in commits_above(repo, state.base):
        if commit.tree == tree:
            log.warn(f"the commit {commit.label} changes nothing, so it makes no patch")
        else:
            commits.append(commit)
        tree = commit.tree
    return Plan(repo, series, commits, read_baseline(repo, state, by_name(series.patches)), choices)


def require_exported(selection: Selection, repo: Path, state: State | None) -> None:
    """Refuse to go on from the patch files while the checkout has commits that they lack."""
    if state is None or git.resolve(repo, "HEAD") in {state.base, *state.commits}:
        return
    if git.is_ancestor(repo, state.base, "HEAD"):
        if plan_for(repo, whole(selection).load(), state, Choices(selection.extra)).writes:
            raise Failure(
                f"{repo} has commits of yours that the patch files lack",
                NOTHING_CHANGED,
                "Save them first: make export",
            )
