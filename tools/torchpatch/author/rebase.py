"""Carries the series to a new pin, or past a patch that no longer applies.

The merging happens in the checkout. The patch files and base.toml change once, at the end.
"""

import dataclasses
import functools
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from torchpatch import git, log
from torchpatch.author import repin, replay
from torchpatch.author.baseline import Known, by_name, read_baseline
from torchpatch.author.commits import Commit, read_each
from torchpatch.author.export import require_exported
from torchpatch.author.picks import make_picks, submodule_picks
from torchpatch.author.plan import Choices, Plan
from torchpatch.author.save import save
from torchpatch.errors import NOTHING_CHANGED, Failure
from torchpatch.git import editing
from torchpatch.series.load import Selection, Series
from torchpatch.series.pin import Pin
from torchpatch.series.text import read_text
from torchpatch.source import remote
from torchpatch.source.base import Source
from torchpatch.source.checkout import Checkout, open_checkout
from torchpatch.tree import rebasing, submodules
from torchpatch.tree import state as states
from torchpatch.tree.apply import apply, compute, keep_fork
from torchpatch.tree.chain import Conflict
from torchpatch.tree.move import move_submodules, settled_state
from torchpatch.tree.rebasing import Rebasing
from torchpatch.tree.state import State

_DROPPED = (replay.TAKEN, replay.BY_REQUEST)


@dataclass(frozen=True)
class Rebased:
    plan: Plan
    outcomes: dict[str, str]
    """What became of each patch, in words."""


def start(selection: Selection, source: Source, python: Path, onto: str | None) -> Rebased | None:
    """None if there was nothing to merge."""
    with states.holding(source, to_make=True) as repo:
        if was_cut_off(repo, onto or ""):
            return proceed(selection, source)
        series = selection.load()
        pinned = open_checkout(dataclasses.replace(source, fork=None), series.pin)
        with states.locked(repo):
            state = rebasing.idle_state(repo)
            require_exported(selection, repo, state)
            old_text = read_text(series.folder / "base.toml")
            pin, text = series.pin, None
            if onto:
                pin, text = repin.new_pin(source, python, series, pinned, onto)
            checkout = keep_fork(source.fork, open_checkout(source, pin), state)
            if pin == series.pin and _applies(series, checkout, state):
                log.info("Every patch applies: there is nothing to merge")
                apply(selection, source)
                return None
            base = checkout.base.commit
            require_ours(source, pinned, state, base)
            _warn_of_losses(series, checkout)
            written_on = state.base if state and not onto else pinned.base.commit
            record = Rebasing(base, text, asked=onto or "", old_pin=old_text, skip=selection.skip)
            record.extra = str(selection.extra) if selection.extra else None
            record.fork = source.fork and base
            begin(pinned, record, series, written_on, state)
            return proceed(selection, source)


def was_cut_off(repo: Path, asked: str) -> bool:
    """Whether this same rebase is under way, and waits for no person."""
    record = under_way(repo)
    if record is None or record.asked != asked:
        return False
    waiting = record.stopped and git.unfinished_operation(repo)
    return not waiting or rebasing.running_file(repo).exists()


def begin(
    checkout: Checkout, record: Rebasing, series: Series, base: str, state: State | None
) -> None:
    """Record the intent to carry `series` from `base`, less the patches that have notes."""
    repo, patches = checkout.path, by_name(series.patches)
    provide = functools.partial(submodules.provide, checkout, series.pin)
    earlier = read_baseline(repo, state, patches) if state else []
    picks = make_picks(repo, base, series.patches, earlier, provide)
    picks |= submodule_picks(repo, record.onto, series.patches, provide)
    record.head, record.stopped = git.resolve(repo, "HEAD") or base, False
    record.known = [vars(Known(name, picks[name][-1], one.key)) for name, one in patches.items()]
    wanted = [one for name, ids in picks.items() if name not in record.notes for one in ids]
    editing.set_ref(repo, states.OWN_REFS + "before-rebase", record.head, "torchpatch")
    replay.Replay(repo, record.onto, [], lambda *_: None).plan(read_each(repo, wanted))
    record.save(repo)


def proceed(selection: Selection, source: Source, *, drop: bool = False) -> Rebased:
    with states.holding(source, to_make=True) as repo:
        record = _required(repo)
        extra = Path(record.extra) if record.extra else None
        selection = Selection(selection.folder, extra, tuple(record.skip))
        known = [Known(**one) for one in record.known]
        commits = _merge(repo, record, known, drop)
        move_submodules(repo, git.differences(repo, record.head, "HEAD"))
        with selection.writing():
            plan = _finish(selection, repo, record, known, commits)
        if apply(selection, dataclasses.replace(source, fork=record.fork)).checkout.managed:
            remote.update_submodules(source.cache, repo)
    return Rebased(plan, _outcomes(plan, record.notes))


def abort(source: Source) -> None:
    with states.holding(source) as repo:
        rebasing.undo(repo, _required(repo))


def under_way(repo: Path) -> Rebasing | None:
    if not states.is_checkout(repo):
        return None
    settled_state(repo)
    return rebasing.read_rebasing(repo)


def _required(repo: Path) -> Rebasing:
    if record := under_way(repo):
        return record
    raise Failure(f"no rebase is under way in {repo}", "Name the line as when you began it.")


def _merge(repo: Path, record: Rebasing, known: list[Known], drop: bool) -> list[Commit]:
    def note(commit: Commit, how: str) -> None:
        record.notes[commit.name or commit.subject] = how
        record.save(repo)

    merging = replay.Replay(repo, record.onto, [one.commit for one in known], note)
    if record.asked is None:  # The first format left dropped patches in the list.
        merging.keep(
            one for one in merging.todo if record.notes.get(one.name or "") not in _DROPPED
        )
    try:
        if drop:
            merging.drop()
        return merging.run()
    except replay.Stopped as stop:
        record.stopped = True
        record.save(repo)
        names, name = [one.name for one in known], stop.commit.name or stop.commit.subject
        place = f" ({names.index(name) + 1} of {len(names)})" if name in names else ""
        status = stop.commit.trailers.status or ""
        command = f"make line VERSION={record.asked}" if record.new_line else "make rebase"
        raise Failure(
            f"{name}{place} conflicts",
            *stop.advice,
            *[f"The new base may have it: {status}"] * ("http" in status),
            f"Resolve that in {repo}, and `git add` the files.",
            f"Then go on: {command} CONTINUE=1",
            f"To drop this patch: {command} DROP=1. To undo it all: {command} ABORT=1",
        ) from None


def _finish(
    selection: Selection, repo: Path, record: Rebasing, known: list[Known], commits: list[Commit]
) -> Plan:
    file = selection.folder / "base.toml"
    more: dict[Path, bytes | None] = {rebasing.record_file(repo): None}
    pin = None
    if text := record.pin:
        if file.exists():
            text = repin.repinned(read_text(file), text, record.old_pin)
        else:
            pin = Pin(*(tomllib.loads(text)[key] for key in ("version", "commit")))
        more[file] = text.encode(errors="surrogateescape")
    choices = Choices(selection.extra, unshare=True, rebasing=True)
    plan = Plan(repo, selection.whole.load(pin), commits, known, choices)
    save(selection, plan, record.onto, more=more)
    return plan


def _outcomes(plan: Plan, notes: Mapping[str, str]) -> dict[str, str]:
    outcomes = dict.fromkeys(plan.known, "")
    for one in plan.outcomes:
        note = notes.get(one.name)
        if one.change == "dropped":
            note = f"dropped: {replay.TAKEN if note in (None, replay.RESOLVED) else note}"
        outcomes[one.name] = note or one.change.replace("amended", "merged and refreshed")
        if one.reworded:
            outcomes[one.name] += "; it named a patch that is dropped"
    return outcomes


def _applies(series: Series, checkout: Checkout, state: State | None) -> bool:
    try:
        compute(series, checkout, state)
    except Conflict:
        return False
    return True


def require_ours(source: Source, pinned: Checkout, state: State | None, onto: str) -> None:
    """Refuse to take HEAD off commits that are not the series', or onto some that are."""
    repo, pin = pinned.path, pinned.base.commit
    if not source.fork and read_each(repo, [onto])[0].name:
        raise Failure(f"{onto[:12]} is a commit of the series", "Set ONTO to one of PyTorch's own.")
    fork = state.base if state and not source.fork and not pinned.managed else pin
    if fork != pin and git.is_ancestor(repo, pin, fork) and not git.is_ancestor(repo, fork, onto):
        raise Failure(
            f"{repo} was patched on {fork[:12]}, which is above the pin",
            f"To stay on it, set BASE={fork[:12]}.",
            f"To leave it, first run `git checkout {pin[:12]}` there, and make apply.",
        )
    head = git.resolve(repo, "HEAD") or ""
    on_series = state and git.is_ancestor(repo, state.base, head)
    at_a_base = head == pin or (pinned.managed and not read_each(repo, [head])[0].parents)
    if not (on_series or at_a_base or git.is_ancestor(repo, head, onto)):
        raise Failure(
            f"wrong base: {repo} is at {head[:12]}, which is neither the pin nor the series",
            NOTHING_CHANGED,
            f"To start from the pin: git checkout {pin[:12]}",
        )


def _warn_of_losses(series: Series, checkout: Checkout) -> None:
    if skipped := log.some(one.name for one in series.skipped):
        log.warn(f"SKIP keeps these out of the rebase: {skipped}")
    if checkout.base.origin == "wheel":
        if compiled := log.some(one.name for one in series.patches if not one.python_only):
            log.warn(f"a wheel has only Python files, so these cannot be carried: {compiled}")
