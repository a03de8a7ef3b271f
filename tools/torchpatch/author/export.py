"""Writes a checkout's commits back to the patch files: plan, prove, then write."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.author import sharing, work
from torchpatch.author.baseline import OUTDATED, Known, by_name, write_baseline
from torchpatch.author.commits import some, uncommitted
from torchpatch.author.match import is_extra
from torchpatch.author.plan import NOTHING_WRITTEN, Choices, Outcome, Plan
from torchpatch.errors import Failure
from torchpatch.series.load import Series, check_dependencies, test_roots
from torchpatch.series.order import Listed
from torchpatch.series.patch import Patch, read_patch
from torchpatch.settings import Settings
from torchpatch.source.base import find_base
from torchpatch.source.checkout import locate
from torchpatch.tree import state as states
from torchpatch.tree.chain import Conflict, Link, build_chain
from torchpatch.tree.move import settled_state
from torchpatch.tree.state import State


def export(settings: Settings, choices: Choices) -> Plan:
    series = work.whole_series(settings)
    repo = locate(settings.source)
    never = Failure(
        f"the series was never applied to {repo}", NOTHING_WRITTEN, "Start with: make apply"
    )
    if not work.is_checkout(repo):
        raise never
    with states.locked(repo):
        work.require_settled(repo)
        state = settled_state(repo)
        if state is None:
            raise never
        plan = work.plan_for(repo, series, state, choices)
        edits = uncommitted(repo)
        if not choices.force:
            _require_same_pin(settings, repo, series, state)
            _refuse_accidents(plan, state, edits)
        if edits:
            log.warn(f"uncommitted edits are not exported: {some(edits)}")
        if plan.writes or git.resolve(repo, "HEAD") != state.head:
            save(settings, plan, state.base, state.links)
        if outdated := [one.name for one in plan.having("outdated")]:
            log.warn(f"left as they are, being newer than their commits: {some(outdated)}")
            log.info("To bring them into the checkout: make apply")
    return plan


def save(settings: Settings, plan: Plan, base: str, links: Sequence[Link] = ()) -> None:
    """Carry the plan out, and record that the patch files account for HEAD."""
    repo = plan.repo
    if plan.writes:
        links = _prove(plan, base, links)
    _write(plan)
    patches = by_name(work.whole_series(settings).patches)
    known = [
        Known(
            one.final_name,
            one.commits[-1].id,
            patches[one.final_name].key if one.listed else OUTDATED,
        )
        for one in plan.outcomes
        if one.commits
    ]
    write_baseline(repo, base, git.text(repo, "rev-parse", "HEAD"), known)
    if plan.writes:
        try:
            build_chain(repo, base, list(patches.values()), links)
        except Conflict as error:
            log.warn(f"with the patches that this checkout lacks, {error.cause}")
            log.info("To resolve that, without SKIP: make rebase")


def check_other_lines(settings: Settings, plan: Plan) -> None:
    """Say which changed files other lines use, and fail if one of them no longer applies."""
    shared = {path: plan.other_users[path] for path in plan.writes if path in plan.other_users}
    for path, folders in shared.items():
        log.warn(f"{path.name} is shared with {some(f'line {one.name}' for one in folders)}")
    problems = [
        f"line {folder.name}: {cause}\nTo give it a copy of its own: make rebase LINE={folder.name}"
        for folder in sorted({folder for folders in shared.values() for folder in folders})
        if (cause := sharing.check_line(settings, folder, plan.repo))
    ]
    if problems:
        raise Failure("the patch files were written, but another line no longer applies", *problems)


def _require_same_pin(settings: Settings, repo: Path, series: Series, state: State) -> None:
    """A checkout that the user hands in may have had another line applied."""
    if not settings.pytorch_src:
        return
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
    repo = plan.repo
    last_move = git.text(repo, "reflog", "-1", "--format=%gs", "HEAD", "--")
    detached = git.run(repo, "symbolic-ref", "-q", "HEAD", check=False).returncode
    if not any(one.commits for one in plan.outcomes if one.name in plan.known):
        reason = "The checkout has none of the series' commits."
    elif any({*patch.paths, *patch.test_files}.intersection(edits) for patch in dropped):
        reason = "Its files have uncommitted edits, as in the middle of a split: commit them."
    elif last_move.startswith("checkout:") or (
        detached and git.text(repo, "for-each-ref", "--contains", state.head, "refs/heads")
    ):
        reason = "HEAD has left the patched branch: go back to it."
    else:
        return
    raise Failure(
        f"exporting would delete {some(patch.name for patch in dropped)}",
        reason,
        NOTHING_WRITTEN,
        "If that is what you mean: make export FORCE=1",
    )


def _prove(plan: Plan, base: str, links: Sequence[Link]) -> Sequence[Link]:
    """Apply the files that are about to be written, and compare the result with HEAD."""
    with tempfile.TemporaryDirectory(prefix="torchpatch-") as folder:
        present = sorted(
            (one for one in plan.outcomes if one.listed), key=lambda one: is_extra(one.name)
        )
        patches = [_staged(plan, one, Path(folder, str(n))) for n, one in enumerate(present)]
        _check_dependencies(plan, patches)
        if plan.having("outdated"):
            return links
        try:
            links = build_chain(plan.repo, base, patches, links)
            differing = git.differences(plan.repo, links[-1].commit if links else base, "HEAD")
            cause = differing and f"the patch files would not give back {some(differing)}"
        except Conflict as error:
            cause = f"once exported, {error.cause}"
    if not cause:
        return links
    if present != [one for one in plan.outcomes if one.listed]:
        advice = "EXTRA is applied last: move its commits to the top with `git rebase -i`."
    else:
        advice = "Check that each `Test:` trailer is on the one commit that adds its file."
    raise Failure(cause, NOTHING_WRITTEN, advice)


def _staged(plan: Plan, outcome: Outcome, folder: Path) -> Patch:
    """The patch as it will be read once the plan is written."""
    assert outcome.path and outcome.listed
    extra = is_extra(outcome.name)
    data = plan.writes.get(outcome.path) or outcome.path.read_bytes()
    files.write(folder / outcome.path.name, data)
    for test, file in outcome.tests.items():
        files.write(
            folder / test, plan.writes[file] or b"" if file in plan.writes else file.read_bytes()
        )
    roots = [folder, *test_roots(plan.folder(outcome.name), extra=extra)]
    patch = read_patch(folder, Listed(outcome.path.name), roots, extra=extra)
    tests = {
        test: file
        for test, file in patch.test_files.items()
        if plan.writes.get(file, b"") is not None
    }
    return dataclasses.replace(patch, listed=outcome.listed, test_files=tests)


def _check_dependencies(plan: Plan, patches: Sequence[Patch]) -> None:
    handled = {one.name for one in plan.outcomes if one.change != "outdated"}
    absent = [patch for name, patch in plan.patches.items() if name not in handled]
    dropped = [plan.patches[one.name] for one in plan.having("dropped")]
    remaining = {patch.name for patch in (*patches, *absent)}
    for patch in (*patches, *absent):
        for needed in {one.name for one in dropped}.intersection(
            patch.trailers.depends
        ) - remaining:
            raise Failure(
                f"{patch.name} depends on {needed}, whose commit was dropped",
                NOTHING_WRITTEN,
                "Drop that patch too, or take the `Depends:` line out of its message.",
            )
    # Patches that the checkout lacks keep their places, so only their names count here.
    named = [dataclasses.replace(patch, changes=()) for patch in absent]
    try:
        check_dependencies([*named, *patches], (), "")
    except Failure as error:
        advice = "Reorder the commits, or correct that `Depends:` line."
        raise Failure(error.cause, NOTHING_WRITTEN, advice) from None


def _write(plan: Plan) -> None:
    """Patches first and deletions last, so that a series never lists a missing file."""
    contents = {path: data for path, data in plan.writes.items() if data is not None}
    for path in sorted(contents, key=lambda path: path.name == "series"):
        files.write(path.resolve(), contents[path])
    deleted = [path for path in plan.writes if path not in contents]
    kept = states.folder(plan.repo) / "deleted"
    for path in deleted:
        files.write(kept / path.name, path.read_bytes())
        path.unlink()
    if deleted:
        log.info(f"Copies of the deleted files are in {kept}")
