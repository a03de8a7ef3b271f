"""The user's work in a checkout that was applied earlier."""

import dataclasses
import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.author.baseline import by_name, read_baseline
from torchpatch.author.commits import Commit, read_commits
from torchpatch.author.plan import NOTHING_WRITTEN, Choices, Plan
from torchpatch.author.replay import ACTION
from torchpatch.errors import Failure
from torchpatch.series.load import Series
from torchpatch.settings import Settings
from torchpatch.tree import state as states
from torchpatch.tree.state import State


def whole_series(settings: Settings) -> Series:
    """The series as its files list it. The baseline knows what SKIP left out of the checkout."""
    return dataclasses.replace(settings, skip=()).selection.load()


def is_checkout(path: Path) -> bool:
    return path.is_dir() and git.top_level(path) == path


def commits_above(repo: Path, base: str) -> list[Commit]:
    """The commits that can become patches."""
    if not git.is_ancestor(repo, base, "HEAD"):
        raise Failure(
            f"{repo} is not on {base[:12]}, the base that the series was applied to",
            NOTHING_WRITTEN,
            "Go back to the patched branch. To change the base, use: make rebase",
        )
    commits, tree = [], git.tree_of(repo, base)
    listed = read_commits(repo, f"{base}..HEAD")
    for commit in listed:
        if len(commit.parents) != 1:
            problem, advice = "is a merge", f"Make the history a line: git rebase {base[:12]}"
        elif re.match(r"(fixup|squash|amend)! ", commit.subject):
            problem, advice = "is a fixup", f"Fold it in: git rebase -i --autosquash {base[:12]}"
        else:
            continue
        raise Failure(f"the commit {commit.label} {problem}", NOTHING_WRITTEN, advice)
    for commit in listed:
        if commit.tree == tree:
            log.warn(f"the commit {commit.label} changes nothing, so it makes no patch")
        else:
            commits.append(commit)
        tree = commit.tree
    return commits


def plan_for(repo: Path, series: Series, state: State, choices: Choices) -> Plan:
    known = read_baseline(repo, state, by_name(series.patches))
    return Plan(repo, series, commits_above(repo, state.base), known, choices)


def require_exported(settings: Settings, repo: Path, state: State | None) -> None:
    """Refuse to go on from the patch files while the checkout has commits that they lack."""
    if state is None:
        return
    applied = (state.base, state.head, *(link.commit for link in state.links))
    if git.resolve(repo, "HEAD") in applied or not git.is_ancestor(repo, state.base, "HEAD"):
        return
    if plan_for(repo, whole_series(settings), state, Choices(settings.extra)).writes:
        raise Failure(
            f"{repo} has commits of yours that the patch files lack",
            "Nothing was changed.",
            "Save them first: make export",
        )


@dataclass(frozen=True)
class Rebasing:
    """A rebase that has begun. The patch files and the pin change only when it ends."""

    head: str
    """Where the checkout was."""
    onto: str
    pin: str | None
    """The text of the new base.toml."""
    extra: str | None
    skip: list[str]
    fork: str | None
    known: list[dict[str, str]]
    notes: dict[str, str]
    """How each patch that did not simply merge was dealt with."""


def rebase_record(repo: Path) -> Path:
    return states.folder(repo) / "rebase.json"


def read_rebasing(repo: Path) -> Rebasing | None:
    """The rebase that is under way. The user may have ended git's part of it, either way."""
    record = files.read_json(rebase_record(repo))
    if not record:
        return None
    steps = git.text(repo, "reflog", "--format=%gs", "HEAD", "--").splitlines()
    since = itertools.takewhile(lambda step: not step.startswith(f"{ACTION} (start)"), steps)
    if any(step == "torchpatch apply" or "(abort)" in step.partition(":")[0] for step in since):
        return None
    begun = git.unfinished_operation(repo) or git.resolve(repo, "HEAD") != record["head"]
    return Rebasing(**record) if begun else None


def require_settled(repo: Path) -> None:
    if read_rebasing(repo):
        raise Failure(
            f"{repo} is in the middle of a rebase",
            NOTHING_WRITTEN,
            "Finish it with `make rebase CONTINUE=1`, or undo it with `make rebase ABORT=1`.",
        )
    if operation := git.unfinished_operation(repo):
        raise Failure(
            f"{repo} is in the middle of `git {operation}`",
            NOTHING_WRITTEN,
            f"Finish that, or undo it with: git {operation} --abort",
        )
