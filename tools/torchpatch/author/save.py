"""Carries a plan out: prove it, keep copies of what it replaces, then change every file at once."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.author import sharing
from torchpatch.author.baseline import OUTDATED, Known, baseline_files
from torchpatch.author.match import is_extra
from torchpatch.author.plan import Outcome, Plan
from torchpatch.errors import NOTHING_WRITTEN, Failure
from torchpatch.git import editing
from torchpatch.series import transaction
from torchpatch.series.load import Selection, check_dependencies, test_roots
from torchpatch.series.order import Listed
from torchpatch.series.patch import Patch, read_patch
from torchpatch.source.base import Source
from torchpatch.tree import state as states
from torchpatch.tree import submodules
from torchpatch.tree.chain import Conflict, Link, build_chain
from torchpatch.tree.state import State


def save(
    selection: Selection,
    plan: Plan,
    base: str,
    links: Sequence[Link] = (),
    more: transaction.Writes | None = None,
) -> None:
    """Write the plan and `more`, with the record that the patch files account for HEAD.

    The caller has held the checkout's lock and the selection's since before it read either.
    """
    repo = plan.repo
    patches = {one.name: _staged(plan, one) for one in plan.outcomes if one.listed}
    if plan.writes:
        links = _prove(plan, base, patches, links)
    known = [
        Known(
            one.final_name,
            one.commits[-1].id,
            patches[one.name].key if one.listed and not one.reworded else OUTDATED,
        )
        for one in plan.outcomes
        if one.commits
    ]
    head = git.resolve(repo, "HEAD") or base
    state = State(base, head, branch=editing.branch(repo), computed=tuple(links))
    write(selection, repo, {**plan.writes, **(more or {})}, baseline_files(repo, state, known))
    states.write_state(repo, state)


def write(
    selection: Selection, repo: Path, writes: transaction.Writes, records: transaction.Writes
) -> None:
    """Change the user's files and `repo`'s records as one, keeping copies of the first."""
    ours = states.folder(repo)
    for path, data in writes.items():
        if path.is_file() and not path.is_relative_to(ours):
            old, folder = path.read_bytes(), ours / ("deleted" if data is None else "replaced")
            copies = (folder / (path.name + f".~{n}~" * (n > 0)) for n in itertools.count())
            files.write(next(c for c in copies if not c.exists() or c.read_bytes() == old), old)
    transaction.write([*selection.roots, ours], {**writes, **records})
    if any(data is None and not path.is_relative_to(ours) for path, data in writes.items()):
        log.info(f"Copies of the deleted files are in {ours / 'deleted'}")


def check_other_lines(plan: Plan, source: Source) -> None:
    """Say which changed files other lines use, and fail if one of them no longer applies."""
    shared = {path: plan.other_users[path] for path in plan.writes if path in plan.other_users}
    for path, folders in shared.items():
        log.warn(f"{path.name} is shared with {log.some(f'line {one.name}' for one in folders)}")
    sharing.check_lines({one for folders in shared.values() for one in folders}, source, plan.repo)


def _prove(
    plan: Plan, base: str, patches: dict[str, Patch], links: Sequence[Link]
) -> Sequence[Link]:
    """Apply the files that are about to be written, and compare the result with HEAD."""
    order = sorted(patches, key=is_extra)
    _check_dependencies(plan, [patches[name] for name in order])
    if plan.having("outdated"):
        return links
    try:
        links = build_chain(plan.repo, base, [patches[name] for name in order], links)
        differing = submodules.differences(plan.repo, links[-1].commit if links else base, "HEAD")
        cause = differing and f"the patch files would not give back {log.some(differing)}"
    except Conflict as error:
        cause = f"once exported, {error.cause}"
    if not cause:
        return links
    if order != list(patches):
        advice = "EXTRA is applied last: move its commits to the top with `git rebase -i`."
    else:
        advice = "Check that each `Test:` trailer is on the one commit that adds its file."
    raise Failure(cause, NOTHING_WRITTEN, advice)


def _staged(plan: Plan, outcome: Outcome) -> Patch:
    """The patch as it will be read once the plan is written."""
    assert outcome.path and outcome.listed
    old = plan.patches.get(outcome.name)
    if old and plan.writes.keys().isdisjoint([outcome.path, *old.test_files.values()]):
        return old
    extra = is_extra(outcome.name)
    with files.scratch() as folder:
        for relative, file in {outcome.path.name: outcome.path, **outcome.tests}.items():
            data = plan.writes.get(file)
            files.write(folder / relative, file.read_bytes() if data is None else data)
        roots = [folder, *test_roots(plan.folder(outcome.name), extra=extra)]
        listed = Listed(outcome.path.name, outcome.listed.options)
        try:
            patch = read_patch(folder, listed, roots, extra=extra)
        except Failure as error:
            cause = error.cause.replace(f"{folder}/", "once exported, ")
            raise Failure(cause, NOTHING_WRITTEN) from None
    kept = {
        t: file for t, file in patch.test_files.items() if plan.writes.get(file, b"") is not None
    }
    return dataclasses.replace(patch, listed=outcome.listed, test_files=kept)


def _check_dependencies(plan: Plan, patches: Sequence[Patch]) -> None:
    handled = {one.name for one in plan.outcomes if one.change != "outdated"}
    absent = [patch for name, patch in plan.patches.items() if name not in handled]
    for patch in (*patches, *absent):
        named = dict.fromkeys(patch.trailers.prepares, "prepares")
        named |= dict.fromkeys(patch.trailers.depends, "depends on")
        for name in plan.gone & named.keys():
            raise Failure(
                f"{patch.name} {named[name]} {name}, whose commit was dropped",
                NOTHING_WRITTEN,
                "Drop that patch too, or take the name out of its message.",
            )
    # Patches that the checkout lacks keep their places, so only their names count here.
    places = [dataclasses.replace(patch, changes=()) for patch in absent]
    try:
        check_dependencies([*places, *patches], (), "")
    except Failure as error:
        advice = "Reorder the commits, or correct that `Depends:` line."
        raise Failure(error.cause, NOTHING_WRITTEN, advice) from None
