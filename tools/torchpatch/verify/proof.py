"""Judges one patch by its tests before it, after it and at the end of the series."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torchpatch import log
from torchpatch.series.load import Series
from torchpatch.series.patch import Patch
from torchpatch.testing.content import Tests, named_tests
from torchpatch.testing.journal import FAILING, NOT_RUN, Outcome, Result, Run
from torchpatch.testing.lab import Lab
from torchpatch.testing.tasks import Loose, Task, Torch
from torchpatch.verify.subject import Subject


class Trial(NamedTuple):
    """The runs of one test file."""

    before: Task
    after: Task
    end: Task | None
    newest: Task | None
    """On the newest official release, which says whether `Upstream-Status` is true."""


@dataclass(frozen=True)
class History:
    test: str
    before: Result
    after: Result
    end: Result | None
    newest: Result | None

    @property
    def fixed(self) -> bool:
        return self.before.outcome in FAILING and self.after.outcome == Outcome.PASSED

    @property
    def last(self) -> Result:
        return self.end or self.after

    @property
    def fault(self) -> tuple[str, Result] | None:
        """How the test breaks the rules, and the result that shows it."""
        before, after, last = self.before.outcome, self.after.outcome, self.last.outcome
        if before == Outcome.PASSED != after:
            return f"passed before the patch; after it: {after}", self.after
        if last in (*FAILING, Outcome.TIMED_OUT) or after == Outcome.PASSED != last:
            return f"{last} {'at the end of the series' if self.end else 'after it'}", self.last
        return None


@dataclass(frozen=True)
class Proof:
    patch: Patch
    verdict: str
    """One of: proven, prepares, failed, not run."""
    tests: tuple[History, ...] = ()
    problems: tuple[str, ...] = ()
    """Those of the patch as a whole. Each test has its own."""
    notes: tuple[str, ...] = ()
    complete: bool = True


def plan_trials(
    subject: Subject, patch: Patch, end: Torch | None, newest: tuple[Torch, Loose] | None
) -> list[Trial]:
    """The test file always comes from the patch, also for the commit before it."""
    index = subject.patches.index(patch) + 1
    own, last = (Tests(subject.content, subject.commits[at]) for at in (index, -1))
    before, after = subject.torch(index - 1, index), subject.torch(index, index)
    measured = not patch.extra and patch.trailers.standing in ("Pending", "Submitted", "Backport")
    alone = Loose(patch.test_contents)
    trials = []
    for file, only in named_tests([patch]).items():
        # A file that stands alone is run on the newest release once for all the lines.
        there = alone if alone.key(file) else own
        trial = Trial(
            Task(before, own, file, only, label=f"before {patch.name}"),
            Task(after, own, file, only, label=f"after {patch.name}"),
            Task(end, last, file, only, label="at the end of the series") if end else None,
            Task(newest[0], there, file, only, lent=newest[1]) if newest and measured else None,
        )
        trials.append(trial)
    return trials


def judge(lab: Lab, series: Series, patch: Patch, trials: Sequence[Trial]) -> Proof:
    tests: list[History] = []
    problems = list(trailer_problems(series, patch))
    notes, complete = [], all(lab.result(task) for trial in trials for task in trial if task)
    for trial in trials:
        before, after, end, newest = (lab.result(task) if task else None for task in trial)
        if not (before and after):
            verdict = "failed" if problems else "not run"
            return Proof(patch, verdict, problems=tuple(problems), complete=False)
        file = trial.after.file
        problems += _emptiness(trial.after, after)
        if before.unloaded and before.unloaded.outcome in FAILING and after.tests:
            notes.append(f"{file} cannot be imported before the patch: {before.unloaded.reason}")
        for name in {**after.tests, **before.tests, **(end.tests if end else {})}:
            last, there = (run.result(name) if run else None for run in (end, newest))
            history = before.result(name), after.result(name), last, there
            tests.append(History(f"{file}::{name}", *history))
    fixed = [test for test in tests if test.fixed]
    if tests and not patch.trailers.prepares and not fixed:
        problems.append(f"no test goes from failing to passing: {_why_unproven(tests)}")
    problems += _untrue_status(patch, fixed)
    notes += _inconclusive(tests)
    verdict = "proven" if fixed else "prepares"
    if problems or any(test.fault for test in tests):
        verdict = "failed"
    return Proof(patch, verdict, tuple(tests), tuple(problems), tuple(notes), complete)


def _untrue_status(patch: Patch, fixed: Sequence[History]) -> Iterator[str]:
    there = [(one.test, one.newest) for one in fixed if one.newest]
    there = [(test, result) for test, result in there if result.outcome not in NOT_RUN]
    failing = [(test, result) for test, result in there if result.outcome != Outcome.PASSED]
    standing, where = patch.trailers.standing, "on the newest official release"
    if standing == "Backport" and failing:
        test, result = failing[0]
        yield f"it says Backport, but {test} does not pass {where}: {result.reason}"
    elif standing != "Backport" and there and len(there) == len(fixed) and not failing:
        yield f"it says {standing}, but all that it fixes passes {where}"


def trailer_problems(series: Series, patch: Patch) -> Iterator[str]:
    if not patch.trailers.tests and not patch.trailers.prepares:
        yield "it has no `Test:` trailer, and no `Prepares:` to say that it needs none"
    kept = patch in series.patches
    later = series.patches[series.patches.index(patch) + 1 :] if kept else series.patches
    known = {name for one in (*later, *series.skipped) for name in (one.name, one.path.stem)}
    for name in patch.trailers.prepares:
        if name not in known:
            yield f"`Prepares: {name}` names no later patch of the series"


def _emptiness(task: Task, run: Run) -> Iterator[str]:
    if run.unloaded and run.unloaded.outcome == Outcome.MISSING:
        yield f"{task.file} does not exist"
    elif run.unloaded:
        yield f"{task.file} {run.tally} after the patch: {run.unloaded.reason}"
    elif not task.only and not run.tests:
        yield f"{task.file} collected no tests"
    else:
        yield from (f"{task.file}::{one} collected no tests" for one in task.only if run.lacks(one))


def _why_unproven(tests: Sequence[History]) -> str:
    if all(test.before.outcome == Outcome.PASSED for test in tests):
        return "they all pass without the patch"
    if any(test.before.outcome in FAILING and test.after.outcome in FAILING for test in tests):
        return "those that fail without the patch fail with it"
    return "a skip or a timeout proves nothing"


def _inconclusive(tests: Sequence[History]) -> Iterator[str]:
    for outcome in (Outcome.SKIPPED, Outcome.XFAILED, Outcome.TIMED_OUT):
        found = [
            (test, result)
            for test in tests
            for result in [test.before if test.before.outcome == outcome else test.after]
            if result.outcome == outcome
        ]
        if found:
            test, result = found[0]
            example = ": ".join(filter(None, [test.test, result.reason]))
            yield f"{log.count(len(found), 'test')} {outcome}, which proves nothing ({example})"
