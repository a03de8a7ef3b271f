"""Compares others' suites on the unpatched and the patched build, and traces each loss."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from torchpatch.testing.journal import FAILING, Outcome, Result, Run
from torchpatch.testing.lab import Lab
from torchpatch.testing.tasks import Task
from torchpatch.verify.plan import Plan
from torchpatch.verify.sources import Suite
from torchpatch.verify.subject import Subject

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
    suite: Suite
    verdict: str
    """One of: ok, failed, not run."""
    before: Run | None = None
    after: Run | None = None
    changes: tuple[Change, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def regressions(self) -> list[str]:
        return [change.test for change in self.changes if change.kind == "regression"]


def holds(before: Result, now: Result) -> bool:
    """Whether the suite's own CI would be as content with `now` as it was with `before`."""
    if before.outcome in (Outcome.PASSED, Outcome.XFAILED):
        return now.outcome in (Outcome.PASSED, before.outcome)
    return before.outcome != Outcome.MISSING or now.outcome not in FAILING


def lost(before: Run, now: Run, tests: Iterable[str]) -> list[str]:
    return [test for test in tests if not holds(before.result(test), now.result(test))]


@dataclass(frozen=True)
class Comparer:
    lab: Lab
    subject: Subject
    plan: Plan

    def at(self, suite: Suite, index: int, label: str, only: Sequence[str] = ()) -> Task:
        """The suite on the series up to `index`, in the kind of build that its end needs."""
        torch, commit = self.subject.torch(index, -1), self.subject.commits[index]
        return dataclasses.replace(suite.task(self.subject, commit, torch, label), only=(*only,))

    def sides(self, suite: Suite) -> tuple[Task, Task]:
        return self.at(suite, 0, "unpatched"), self.at(suite, len(self.subject.patches), "patched")

    def compare(self, suite: Suite) -> Comparison:
        """Judge the two sides, rerunning what was lost. `trace` then finds the causes."""
        before, after = map(self.lab.result, self.sides(suite))
        if before and (problems := tuple(_shows_too_little(suite, before))):
            self.lab.forget(self.sides(suite)[0])
            return Comparison(suite, "failed", before, after, problems=problems)
        if not (before and after):
            return Comparison(suite, "not run", before, after)
        gone = lost(before, after, {**before.tests, **after.tests})
        entries = [entry for entry in self.plan.intended if entry.suite == suite.name]
        reasons = {test: one.reason for test in gone for one in entries if one.matches(test)}
        real = self._confirm(suite, before, [test for test in gone if test not in reasons])
        changes = tuple(
            Change(
                test,
                before.result(test),
                after.result(test),
                "intended" if test in reasons else "regression" if test in real else "flaky",
                reason=reasons.get(test, ""),
            )
            for test in gone
        )
        unused = (entry.tests for entry in entries if not any(map(entry.matches, gone)))
        notes = [f"{tests} is listed as intended, but did not change" for tests in unused]
        notes += [f"left out {', '.join(suite.left_out)}"] if suite.left_out else []
        return Comparison(suite, "failed" if real else "ok", before, after, changes, (), (*notes,))

    def _run(self, task: Task) -> Run | None:
        self.lab.run([task])
        return self.lab.result(task)

    def _confirm(self, suite: Suite, before: Run, suspects: Sequence[str]) -> set[str]:
        """Those that are not shown to be flaky. No failed rerun is left in the cache."""

        def again(tests: Sequence[str], only: Sequence[str], attempt: int) -> list[str]:
            task = self.at(suite, len(self.subject.patches), "rerun", only)
            task = dataclasses.replace(task, attempt=attempt)
            run = self._run(task) if tests else None
            if (still := lost(before, run, tests) if run else list(tests)) and run:
                self.lab.forget(task)
            return still

        real = list(suspects)
        for attempt in range(1, RERUNS + 1):
            real = again(real, real, attempt)
        # One that passes alone may still fail each time that it follows the others.
        return {*real, *again([test for test in suspects if test not in real], (), 1)}

    def trace(self, comparison: Comparison) -> Comparison:
        """Name the patch behind each regression, by bisection."""
        before = comparison.before or Run()
        suite, tests, last = comparison.suite, comparison.regressions, len(self.subject.patches)

        def lost_at(index: int, tests: Sequence[str], whole: bool) -> list[str] | None:
            task = self.at(suite, index, "to trace a regression", () if whole else tests)
            run = self._run(task) if tests else None
            return lost(before, run, tests) if run else None

        def bisect(tests: Sequence[str], good: int, bad: int, whole: bool) -> dict[str, int]:
            """For each test, the number of the first patch in (good, bad] that loses it."""
            if bad - good <= 1:
                return dict.fromkeys(tests if bad > good else (), bad)
            if (early := lost_at(middle := (good + bad) // 2, tests, whole)) is None:
                return {}
            late = [test for test in tests if test not in early]
            return bisect(late, middle, bad, whole) | bisect(early, good, middle, whole)

        causes = bisect(lost_at(last, tests, False) or [], 0, last, False)
        # A test that needs those before it fails alone on every commit, the base included.
        for test in lost_at(0, [test for test in causes if causes[test] == 1], False) or []:
            del causes[test]
        causes |= bisect([test for test in tests if test not in causes], 0, last, True)
        names = {test: self.subject.patches[index - 1].name for test, index in causes.items()}
        changes = (
            dataclasses.replace(one, patch=names.get(one.test)) for one in comparison.changes
        )
        return dataclasses.replace(comparison, changes=tuple(changes))


def _shows_too_little(suite: Suite, run: Run) -> Iterator[str]:
    if not any(one.outcome == Outcome.PASSED for one in run.tests.values()):
        first = run.unloaded or next(iter(run.tests.values()), None)
        why = first.reason if first else "it collected no tests"
        yield f"nothing in {suite.file} passes unpatched, so it shows nothing: {why}"
    elif 2 * len(run.hidden) > run.defined:
        yield (
            f"{suite.file} defines {run.defined} tests, and {len(run.hidden)} of them are not"
            f" collected, such as {run.hidden[0]}"
        )
