"""One run of verify: plans every task, has them run, and gathers the verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchpatch.series.load import Series
from torchpatch.series.patch import Patch
from torchpatch.testing import release
from torchpatch.testing.tasks import Loose, Torch
from torchpatch.verify import behaviours, proof
from torchpatch.verify.limited import LimitedLab
from torchpatch.verify.sources import Sources
from torchpatch.verify.subject import Subject, has_wheel
from torchpatch.verify.suites import Comparer, Comparison


@dataclass(frozen=True)
class Scope:
    patches: Sequence[Patch]
    suites: Sequence[str]
    behaviours: bool
    update: bool
    """Whether to rewrite the line's record of behaviours."""


@dataclass(frozen=True)
class Report:
    subject: Subject
    lab: LimitedLab
    proofs: Sequence[proof.Proof]
    comparisons: Sequence[Comparison]
    behaviours: behaviours.Behaviours | None
    notes: Sequence[str]
    left: Sequence[str]
    """What this run was asked for and did not reach."""

    @property
    def ok(self) -> bool:
        verdicts = [one.verdict for one in self.proofs] + [one.verdict for one in self.comparisons]
        problems = self.behaviours and self.behaviours.problems
        return not (self.lab.failure or problems or "failed" in verdicts)


def verify(
    lab: LimitedLab, subject: Subject, scope: Scope, sources: Sources, lines: Sequence[Series]
) -> Report:
    """`lines` are the project's own, oldest first; there are none for a series of the user's."""
    notes, last = [], len(subject.patches)
    comparer = Comparer(lab, subject, sources.plan)
    suites = [sources.suite(subject, name) for name in scope.suites]
    end: Torch | None = subject.torch(last, last)
    # A patch that is verified alone is not worth a compile that only the later ones need.
    highest = max((subject.patches.index(one) + 1 for one in scope.patches), default=last)
    if subject.needs_compiler(last) and not (suites or subject.needs_compiler(highest)):
        end = None
        notes.append("The end of the series was left out, since only it needs the compiler.")
    newest = None
    if lines and any(patch.trailers.status and not patch.extra for patch in scope.patches):
        newest = _newest(subject, lines)
        notes += [] if newest else [f"No status was measured: {lines[-1].line} has no wheel here."]
    trials = {
        patch.path: proof.plan_trials(subject, patch, end, newest)
        for patch in scope.patches
        if _has_its_tests(subject, patch)
    }
    pairs = behaviours.plan_pairs(lab.target, subject.series, lines) if scope.behaviours else []

    # Compiling goes through the series once, and stays at its end for the reruns.
    planned = [trial for several in trials.values() for trial in several]
    sides = [comparer.sides(suite) for suite in suites]
    lab.run(
        [
            *(task for task in (trial.newest for trial in planned) if task),
            *(task for pair in pairs for task in pair),
            *(unpatched for unpatched, _ in sides),
            *(task for trial in planned for task in (trial.before, trial.after)),
            *(task for task in (trial.end for trial in planned) if task),
            *(patched for _, patched in sides),
        ]
    )
    proofs = [
        proof.judge(lab, subject.series, patch, trials[patch.path])
        if patch.path in trials
        else proof.Proof(patch, "not run", notes=(_NO_TESTS,), complete=False)
        for patch in scope.patches
    ]
    compared = [comparer.compare(suite) for suite in suites]
    compared = [comparer.trace(comparison) for comparison in compared]
    measured = behaviours.judge(lab, subject.series, pairs, update=scope.update) if pairs else None
    for failed in (one for one in proofs if one.verdict == "failed"):
        for task in (task for trial in trials[failed.patch.path] for task in trial if task):
            lab.forget(task)
    left = [one.patch.name for one in proofs if not one.complete]
    left += [f"the suite {one.suite.name}" for one in compared if one.verdict == "not run"]
    left += ["the other lines' tests"] if pairs and not measured else []
    return Report(subject, lab, proofs, compared, measured, notes, left)


_NO_TESTS = "its tests are in a file of upstream's, which needs the source: set PYTORCH_SRC"


def _has_its_tests(subject: Subject, patch: Patch) -> bool:
    commit = subject.commits[subject.patches.index(patch) + 1]
    selected = (test.file for test in patch.trailers.tests if test.only)
    return bool(subject.source) or all(subject.content.entry(commit, file) for file in selected)


def _newest(subject: Subject, lines: Sequence[Series]) -> tuple[Torch, Loose] | None:
    """The newest official release, and the helpers that our tests need on it."""
    lent = release.helpers(one.patches for one in lines)
    if lines[-1].pin == subject.series.pin and subject.fits_wheel:
        return subject.torch(0, 0), lent
    if not has_wheel(lines[-1], subject.target.python):
        return None
    return release.on_wheel(subject.target, lines[-1], patched=False), lent
