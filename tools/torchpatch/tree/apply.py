"""Applies a series: compute every commit first, then move the checkout once."""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path

from torchpatch import git, log
from torchpatch.errors import UNCHANGED, Failure
from torchpatch.git import editing, history
from torchpatch.series.load import Selection, Series
from torchpatch.source import remote
from torchpatch.source.base import DESCRIPTIONS, Base, Source, find_base
from torchpatch.source.checkout import Checkout, open_checkout
from torchpatch.tree import rebasing, submodules
from torchpatch.tree import state as states
from torchpatch.tree.chain import Conflict, Link, build_chain
from torchpatch.tree.move import move
from torchpatch.tree.state import State


@dataclass(frozen=True)
class Applied:
    series: Series
    checkout: Checkout
    links: tuple[Link, ...]
    """One for each of the series' patches."""

    @property
    def commits(self) -> tuple[str, ...]:
        """The base, then the commit that each patch ends at."""
        return (self.checkout.base.commit, *(link.commit for link in self.links))

    @property
    def head(self) -> str:
        """The series' last commit. The checkout may have work of the user's beyond it."""
        return self.commits[-1]


def apply(selection: Selection, source: Source, *, allow_rewritten: bool = False) -> Applied:
    """Bring the checkout to the series' result.

    With `allow_rewritten`, a checkout in which the user has amended the series' commits is
    left as it is, provided that the patch files have not changed since they were applied.
    """
    with states.holding(source, to_make=True):
        series = selection.load()
        checkout = open_checkout(source, series.pin)
        repo = checkout.path
        with states.locked(repo):
            state = rebasing.idle_state(repo)
            applied = compute(series, keep_fork(source.fork, checkout, state), state)
            _bring(applied, state, allow_rewritten)
    return applied


def _bring(applied: Applied, state: State | None, allow_rewritten: bool) -> None:
    repo, base, version = applied.checkout.path, applied.checkout.base, applied.series.pin.version
    wanted = State(base.commit, applied.head, applied.links, branch=editing.branch(repo))
    head = git.resolve(repo, "HEAD")
    if head is None:
        raise Failure(f"{repo} has no commit checked out", f"Run: git checkout {base.commit[:12]}")
    patches = log.count(len(applied.links), "patch")
    if head == applied.head:
        states.write_state(repo, wanted)
        log.info(f"{repo} is up to date: {patches} on PyTorch {version}")
    elif _is_ours(repo, head, state, applied):
        changed = move(repo, head, wanted)
        log.info(f"Source: PyTorch {version} from {DESCRIPTIONS[base.origin]}")
        log.info(f"Applied {patches} to {repo}; {log.count(changed, 'file')} changed")
        if applied.checkout.managed and not (state and state.base == base.commit):
            remote.update_submodules(applied.checkout.source.cache, repo)
    elif state and _only_users_work_differs(repo, head, state, applied, allow_rewritten):
        log.info(f"{repo} has the series and commits of yours, which `make export` would save")
    else:
        raise _refusal(repo, head, state, applied)


def compute(series: Series, checkout: Checkout, state: State | None) -> Applied:
    """The commits that the series gives on this checkout's base. Nothing is moved."""
    known = state.chain if state else ()
    provide = functools.partial(submodules.provide, checkout, series.pin)
    try:
        links = build_chain(checkout.path, checkout.base.commit, series.patches, known, provide)
    except Failure as error:
        by_hand = ["To resolve it by hand: make rebase"] if isinstance(error, Conflict) else []
        error.advice += (UNCHANGED, *by_hand)
        raise
    return Applied(series, checkout, tuple(links))


def keep_fork(fork: str | None, checkout: Checkout, state: State | None) -> Checkout:
    """BASE=HEAD, or a branch that an earlier apply advanced, still means the fork beneath."""
    if fork and state and checkout.base.commit in state.commits:
        return dataclasses.replace(checkout, base=Base(state.base, checkout.base.origin))
    return checkout


def _is_ours(repo: Path, head: str, state: State | None, applied: Applied) -> bool:
    """Whether leaving `head` loses nothing that the base and the patch files cannot give back."""
    base = applied.checkout.base.commit
    if head in applied.commits:
        return True
    if state and head in state.commits:
        # A branch must not be taken off a fork's commits because BASE was left out.
        return applied.checkout.managed or _is_kept(repo, state.base, base)
    pinned = find_base(repo, applied.series.pin)
    return bool(pinned and head == pinned.commit) or (
        applied.checkout.managed and state is None and _is_kept(repo, head, base)
    )


def _is_kept(repo: Path, commit: str, base: str) -> bool:
    """Whether `commit` stays reachable once HEAD's branch has moved onto `base`."""
    return git.is_ancestor(repo, commit, base) or any(
        not ref.startswith(states.OWN_REFS) for ref in history.refs_holding(repo, commit)
    )


def _only_users_work_differs(
    repo: Path, head: str, state: State, applied: Applied, rewritten: bool
) -> bool:
    if (
        git.tree_of(repo, state.head) != git.tree_of(repo, applied.head)
        or state.base != applied.checkout.base.commit
    ):
        return False
    if state.links and state.head != applied.head:
        return False
    return head != state.head and git.is_ancestor(
        repo, state.base if rewritten else state.head, head
    )


def _refusal(repo: Path, head: str, state: State | None, applied: Applied) -> Failure:
    base, pin = applied.checkout.base.commit, applied.series.pin
    if state and head == state.head:
        return Failure(
            f"{repo} was patched on {state.base[:12]}, which no other branch holds",
            UNCHANGED,
            f"To stay on it, set BASE={state.base[:12]}.",
            f"To leave it: git branch my-fork {state.base[:12]}",
        )
    if state and git.is_ancestor(repo, state.base, head):
        return Failure(
            f"{repo} has commits of yours that the patch files lack",
            UNCHANGED,
            "To keep them: make export",
            f"To set them aside: git branch my-work && git reset --keep {state.head[:12]}",
        )
    fork = [f"To apply onto it: BASE={head[:12]}"] if git.is_ancestor(repo, base, head) else []
    return Failure(
        f"wrong base: {repo} is at {head[:12]}, not at {base[:12]} (PyTorch {pin.version})",
        UNCHANGED,
        f"To start from the base: git checkout {base[:12]}",
        *fork,
    )
