"""Where a line stands: its base, its patches, and what its checkout has that they lack."""

from dataclasses import dataclass, field
from pathlib import Path

from torchpatch import git
from torchpatch.author.export import plan_for
from torchpatch.author.plan import Choices, Plan
from torchpatch.errors import NOTHING_CHANGED, NOTHING_WRITTEN, Failure
from torchpatch.git import editing
from torchpatch.series.load import Selection, Series
from torchpatch.source.base import Source, find_base
from torchpatch.tree import rebasing
from torchpatch.tree import state as states
from torchpatch.tree.chain import filename_trailer
from torchpatch.tree.move import settled_state
from torchpatch.wheels.manifest import PatchRecord, patch_record

_REASSURING = (NOTHING_WRITTEN, NOTHING_CHANGED)


@dataclass(frozen=True)
class PatchStatus(PatchRecord):
    state: str
    """applied, not applied, skipped, amended, dropped, outdated or unknown."""


@dataclass(frozen=True)
class Unexported:
    change: str
    """added, amended, dropped or reordered."""
    patch: str | None = None
    subject: str | None = None
    commit: str | None = None


@dataclass(frozen=True)
class Tree:
    path: str
    head: str | None = None
    applied: bool = False
    source: str | None = None
    synthetic_base: bool | None = None
    fork: str | None = None
    """The commit that the series is on, if that is not the pin."""
    problem: str | None = None
    """Why the commits cannot be compared with the patch files."""
    unexported: list[Unexported] = field(default_factory=list)
    uncommitted: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Status:
    line: str
    base: dict[str, str]
    checkout: Tree
    patches: list[PatchStatus]


def line_status(selection: Selection, source: Source) -> Status:
    """Downloads nothing, and changes nothing but what a run that was cut off left half done."""
    with states.holding(source) as repo:
        skipped = {patch.path for patch in selection.load().skipped} if selection.skip else set()
        series = selection.whole.load()
        tree, plan = _inspect(series, repo, selection.extra)
    changes = {one.name: one.change for one in plan.outcomes} if plan else {}
    patches = []
    for patch in series.patches:
        absent = (
            "skipped" if patch.path in skipped else "unknown" if tree.problem else "not applied"
        )
        state = changes.get(filename_trailer(patch), absent).replace("unchanged", "applied")
        patches.append(PatchStatus(**vars(patch_record(patch)), state=state))
    base = {"version": series.pin.version, "commit": series.pin.commit}
    return Status(series.line, base, tree, patches)


def _inspect(series: Series, repo: Path, extra: Path | None) -> tuple[Tree, Plan | None]:
    if not states.is_checkout(repo):
        return Tree(str(repo)), None
    state, pinned = settled_state(repo), find_base(repo, series.pin)
    plan = problem = None
    try:
        rebasing.require_idle(repo)
        if state:
            plan = plan_for(repo, series, state, Choices(extra))
    except Failure as error:
        problem = "\n".join([error.cause, *(one for one in error.advice if one not in _REASSURING)])
    tree = Tree(
        path=str(repo),
        head=git.resolve(repo, "HEAD"),
        applied=state is not None,
        source=pinned.origin if pinned else None,
        synthetic_base=pinned.synthetic if pinned else None,
        fork=state.base if state and (not pinned or state.base != pinned.commit) else None,
        problem=problem,
        unexported=_unexported(plan) if plan else [],
        uncommitted=editing.uncommitted(repo),
    )
    return tree, plan


def _unexported(plan: Plan) -> list[Unexported]:
    found = [
        Unexported(one.change, one.name, one.commits[-1].subject, one.commits[-1].id)
        if one.commits
        else Unexported(one.change, one.name, plan.patches[one.name].subject)
        for one in plan.having("added", "amended", "dropped")
    ]
    return found + [Unexported("reordered")] * plan.reordered
