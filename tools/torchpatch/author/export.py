"""Writes a checkout's commits back to the patch files, unless that looks like an accident."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from torchpatch import git, log
from torchpatch.author.baseline import by_name, read_baseline
from torchpatch.author.commits import commits_above
from torchpatch.author.plan import Choices, Plan
from torchpatch.author.save import save
from torchpatch.errors import NOTHING_CHANGED, NOTHING_WRITTEN, Failure
from torchpatch.git import editing, history
from torchpatch.series.load import Selection, Series
from torchpatch.source.base import Source, find_base
from torchpatch.tree import state as states
from torchpatch.tree.chain import Conflict, build_chain
from torchpatch.tree.rebasing import idle_state
from torchpatch.tree.state import State


def export(selection: Selection, source: Source, choices: Choices) -> Plan:
    selection = selection.whole
    with states.holding(source) as repo, selection.writing():
        series = selection.load()
        state = idle_state(repo) if states.is_checkout(repo) else None
        if state is None:
            raise Failure(
                f"the series was never applied to {repo}", NOTHING_WRITTEN, "Start with: make apply"
            )
        plan = plan_for(repo, series, state, choices)
        edits = editing.uncommitted(repo)
        if not choices.force:
            if source.given:
                _require_same_pin(repo, series, state)
            _refuse_accidents(plan, state, edits)
        if edits:
            log.warn(f"uncommitted edits are not exported: {log.some(edits)}")
        if plan.writes or git.resolve(repo, "HEAD") != state.head:
            save(selection, plan, state.base, state.chain)
        newer = [one.name for one in plan.outcomes if one.change == "outdated" or one.reworded]
        if newer:
            log.warn(f"these files are newer than their commits: {log.some(newer)}")
            log.info("To bring them into the checkout: make apply")
        if plan.writes and (newer or plan.patches.keys() - {one.name for one in plan.outcomes}):
            try:
                build_chain(repo, state.base, selection.load().patches, state.links)
            except Conflict as error:
                log.warn(f"with the patches that this checkout lacks, {error.cause}")
                log.info("To resolve that, without SKIP: make rebase")
    return plan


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
        if plan_for(repo, selection.whole.load(), state, Choices(selection.extra)).writes:
            raise Failure(
                f"{repo} has commits of yours that the patch files lack",
                NOTHING_CHANGED,
                "Save them first: make export",
            )


def _require_same_pin(repo: Path, series: Series, state: State) -> None:
    """A checkout that the user hands in may have had another line applied."""
    pinned = find_base(repo, series.pin)
    if pinned is None or not git.is_ancestor(repo, pinned.commit, state.base):
        raise Failure(
            f"{repo} was patched on another release than line {series.line}'s",
            NOTHING_WRITTEN,
            "Set LINE as for `make apply`. If you have just moved the pin: make export FORCE=1",
        )


def _refuse_accidents(plan: Plan, state: State, edits: Sequence[str]) -> None:
    """A commit can be missing without the user meaning to drop its patch."""
    dropped = [plan.patches[one.name] for one in plan.having("dropped")]
    if not dropped:
        return
    if not any(one.commits for one in plan.outcomes if one.name in plan.known):
        reason = "The checkout has none of the series' commits."
    elif any({*patch.paths, *patch.test_files}.intersection(edits) for patch in dropped):
        reason = "Its files have uncommitted edits, as in the middle of a split: commit them."
    elif _has_left(plan.repo, state):
        reason = "HEAD has left the patched branch: go back to it."
    else:
        return
    raise Failure(
        f"exporting would delete {log.some(patch.name for patch in dropped)}",
        reason,
        NOTHING_WRITTEN,
        "If that is what you mean: make export FORCE=1",
    )


def _has_left(repo: Path, state: State) -> bool:
    if state.branch:
        return editing.branch(repo) != state.branch
    since = itertools.takewhile(lambda move: move[0] != state.head, history.head_moves(repo))
    switched = any(why.startswith("checkout:") for _, why in since)
    return switched or bool(history.refs_holding(repo, state.head, "refs/heads"))
