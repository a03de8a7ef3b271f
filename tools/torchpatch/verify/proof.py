"""Judges one patch by its tests before it, after it and at the end of the series."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchpatch import log
from torchpatch.series.load import Series
from torchpatch.series.patch import Patch
from torchpatch.testing.journal import FAILING, Outcome, Result, Run
from torchpatch.verify.lab import Job, Lab
from torchpatch.verify.subject import Build, Subject


@dataclass(frozen=True)
class Trial:
    """The runs of one test file."""

    before: Job
    after: Job
    end: Job | None

    @property
    def jobs(self) -> list[Job]:
        return [job for job in (self.before, self.after, self.end) if job]


@dataclass(frozen=True)
class History:
    test: str
    before: Result
    after: Result
    end: Result | None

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
    left: str | None = None
    """What remains for a full run."""


def plan_trials(subject: Subject, patch: Patch, end: Build | None) -> list[Trial]:
    """The test file always comes from the patch, also for the commit before it."""
    index = subject.patches.index(patch)
    parent, commit = subject.commits[index : index + 2]
    compiled = subject.needs_compiler(commit)
    selections: dict[str, list[str]] = {}
    for test in map(str, patch.trailers.tests):
        file, _, name = test.partition("::")
        selections.setdefault(file, []).append(name)
    trials = []
    for file, names in selections.items():
        only = tuple(sorted(names)) if all(names) else ()
        last = Job(end, end.commit, file, only, label="at the end of the series") if end else None
        trials.append(
            Trial(
                Job(Build(parent, compiled), commit, file, only, label=f"before {patch.name}"),
                Job(Build(commit, compiled), commit, file, only, label=f"after {patch.name}"),
                last,
            )
        )
    return trials


def judge(lab: Lab, patch: Patch, trials: Sequence[Trial]) -> Proof:
    tests: list[History] = []
    problems = list(trailer_problems(lab.subject.series, patch))
    notes, left = [], None
    for trial in trials:
        before, after = lab.result(trial.before), lab.result(trial.after)
        end = lab.result(trial.end) if trial.end else None
        if not (before and after):
            verdict = "failed" if problems else "not run"
            return Proof(patch, verdict, problems=tuple(problems), left=patch.name)
        if not end:
            left = f"{patch.name} at the end of the series"
        file = trial.after.file
        problems += _emptiness(trial.after, after)
        if before.unloaded and before.unloaded.outcome in FAILING and after.tests:
            notes.append(f"{file} cannot be imported before the patch: {before.unloaded.reason}")
        for name in {**after.tests, **before.tests, **(end.tests if end else {})}:
            results = before.result(name), after.result(name), end.result(name) if end else None
            tests.append(History(f"{file}::{name}", *results))
    if tests and not patch.trailers.prepares and not any(test.fixed for test in tests):
        problems.append(f"no test goes from failing to passing: {_why_unproven(tests)}")
    notes += _inconclusive(tests)
    if problems or any(test.fault for test in tests):
        verdict = "failed"
    else:
        verdict = "proven" if any(test.fixed for test in tests) else "prepares"
    return Proof(patch, verdict, tuple(tests), tuple(problems), tuple(notes), left)


def trailer_problems(series: Series, patch: Patch) -> Iterator[str]:
    if not patch.trailers.tests and not patch.trailers.prepares:
        yield "it has no `Test:` trailer, and no `Prepares:` to say that it needs none"
    kept = patch in series.patches
    later = series.patches[series.patches.index(patch) + 1 :] if kept else series.patches
    known = {name for one in (*later, *series.skipped) for name in (one.name, one.path.stem)}
    for name in patch.trailers.prepares:
        if name not in known:
            yield f"`Prepares: {name}` names no later patch of the series"


def _emptiness(job: Job, run: Run) -> Iterator[str]:
    if run.unloaded and run.unloaded.outcome == Outcome.MISSING:
        yield f"{job.file} does not exist"
    elif run.unloaded:
        yield f"{job.file} {run.tally} after the patch: {run.unloaded.reason}"
    elif not job.only and not run.tests:
        yield f"{job.file} collected no tests"
    else:
        for name in job.only:
            if not any(
                one == name or one.startswith((f"{name}::", f"{name}[")) for one in run.tests
            ):
                yield f"{job.file}::{name} collected no tests"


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
