"""Compares upstream's suites on the unpatched and the patched build, and traces each loss."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from torchpatch.testing.journal import FAILING, Outcome, Result, Run
from torchpatch.verify.lab import Job, Lab
from torchpatch.verify.plan import Plan, suite_file
from torchpatch.verify.subject import Build

RERUNS = 2


@dataclass(frozen=True)
class Change:
    test: str
    before: Result
    after: Result
    kind: str
    """One of: regression, intended, flaky."""
    patch: str | None = None
    """The patch that caused a regression, unless the search was cut short."""
    reason: str = ""


@dataclass(frozen=True)
class Comparison:
    suite: str
    verdict: str
    """One of: ok, failed, not run."""
    before: Run | None = None
    after: Run | None = None
    changes: tuple[Change, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def plan_runs(lab: Lab, plan: Plan, suite: str) -> tuple[Job, Job]:
    """The suite as the base has it on the base, and as the series leaves it on the series."""
    end, base = lab.subject.end, lab.subject.commits[0]
    left_out = tuple(entry.tests for entry in plan.left_out if entry.suite == suite)
    file = suite_file(suite)
    return (
        Job(Build(base, end.compiled), base, file, (), left_out, label="unpatched"),
        Job(end, end.commit, file, (), left_out, label="patched"),
    )


def holds(before: Result, now: Result) -> bool:
    """Whether upstream's CI would be as content with `now` as it was with `before`."""
    if before.outcome in (Outcome.PASSED, Outcome.XFAILED):
        return now.outcome in (Outcome.PASSED, before.outcome)
    return before.outcome != Outcome.MISSING or now.outcome not in FAILING


def compare(lab: Lab, plan: Plan, suite: str) -> Comparison:
    """Judge the planned runs, rerunning what was lost. `trace` then finds the causes."""
    unpatched, patched = plan_runs(lab, plan, suite)
    before, after = lab.result(unpatched), lab.result(patched)
    if before and not any(one.outcome == Outcome.PASSED for one in before.tests.values()):
        first = before.unloaded or next(iter(before.tests.values()), None)
        why = f": {first.reason}" if first else ": it collected no tests"
        problem = f"nothing in {unpatched.file} passes unpatched, so it shows nothing{why}"
        return Comparison(suite, "failed", before, after, problems=(problem,))
    if not (before and after):
        return Comparison(suite, "not run", before, after)
    lost = _lost(before, after, list({**before.tests, **after.tests}))
    entries = [entry for entry in plan.intended if entry.suite == suite]
    reasons = {test: one.reason for test in lost for one in entries if one.matches(suite, test)}
    real = _confirm(lab, patched, before, [test for test in lost if test not in reasons])
    changes = tuple(
        Change(
            test,
            before.result(test),
            after.result(test),
            "intended" if test in reasons else "regression" if test in real else "flaky",
            reason=reasons.get(test, ""),
        )
        for test in lost
    )
    notes = [
        f"{entry.tests} is listed as intended, but did not change"
        for entry in entries
        if not any(entry.matches(suite, test) for test in lost)
    ]
    notes += [f"left out {one.tests}: {one.reason}" for one in plan.left_out if one.suite == suite]
    return Comparison(suite, "failed" if real else "ok", before, after, changes, (), tuple(notes))


def _lost(before: Run, now: Run, tests: Sequence[str]) -> list[str]:
    return [test for test in tests if not holds(before.result(test), now.result(test))]


def _rerun(lab: Lab, job: Job, only: Sequence[str], attempt: int) -> Run | None:
    job = dataclasses.replace(job, only=tuple(only), attempt=attempt)
    lab.run([job])
    return lab.result(job)


def _confirm(lab: Lab, patched: Job, before: Run, suspects: Sequence[str]) -> set[str]:
    """Those that are not shown to be flaky."""
    job = dataclasses.replace(patched, label="rerun")
    real = list(suspects)
    for attempt in range(1, RERUNS + 1):
        if real and (alone := _rerun(lab, job, real, attempt)):
            real = _lost(before, alone, real)
    # One that passes alone may still fail each time that it follows the others.
    if recovered := [test for test in suspects if test not in real]:
        whole = _rerun(lab, job, (), 1)
        real += _lost(before, whole, recovered) if whole else recovered
    return set(real)


def trace(lab: Lab, plan: Plan, comparison: Comparison) -> Comparison:
    """Name the patch behind each regression, by bisection."""
    tests = [change.test for change in comparison.changes if change.kind == "regression"]
    if not (tests and comparison.before):
        return comparison
    unpatched, patched = plan_runs(lab, plan, comparison.suite)
    before, last = comparison.before, len(lab.subject.patches)
    alone = _rerun(lab, patched, tests, 1)
    apart = _lost(before, alone, tests) if alone else []
    causes = _bisect(lab, patched, before, apart, 0, last, whole=False)
    # A test that needs those before it fails alone on every commit, the base included.
    first = [test for test in causes if causes[test] == 1]
    if first and (base := _rerun(lab, unpatched, first, 0)):
        for test in _lost(before, base, first):
            del causes[test]
    causes |= _bisect(lab, patched, before, [t for t in tests if t not in causes], 0, last, True)
    names = {test: lab.subject.patches[index - 1].name for test, index in causes.items()}
    changes = (dataclasses.replace(one, patch=names.get(one.test)) for one in comparison.changes)
    return dataclasses.replace(comparison, changes=tuple(changes))


def _bisect(
    lab: Lab, job: Job, before: Run, tests: Sequence[str], good: int, bad: int, whole: bool
) -> dict[str, int]:
    """For each test, the number of the first patch in (good, bad] that loses it."""
    if not tests or bad - good <= 1:
        return dict.fromkeys(tests if bad > good else (), bad)
    middle = (good + bad) // 2
    commit = lab.subject.commits[middle]
    there = dataclasses.replace(
        job, build=Build(commit, job.build.compiled), tests=commit, label="to trace a regression"
    )
    if not (run := _rerun(lab, there, () if whole else tests, 0)):
        return {}
    early = _lost(before, run, tests)
    late = [test for test in tests if test not in early]
    return {
        **_bisect(lab, job, before, late, middle, bad, whole),
        **_bisect(lab, job, before, early, good, middle, whole),
    }
