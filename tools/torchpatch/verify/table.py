"""A report as text: tables that are also Markdown, then what went wrong and what was left."""

from collections.abc import Callable, Iterable, Iterator

from torchpatch import log
from torchpatch.markdown import escaped, table
from torchpatch.testing.journal import Result, tally
from torchpatch.verify.proof import Proof
from torchpatch.verify.run import Report
from torchpatch.verify.suites import Change, Comparison

SHOWN = 10
"""Tests listed for one patch or suite. The files have them all."""


def render(report: Report, quote: Callable[[str], str] = str) -> str:
    """The tables are always Markdown. `quote` makes the rest so too."""
    patches = [_patch_row(proof) for proof in report.proofs]
    suites = [_suite_row(comparison) for comparison in report.comparisons]
    subject, behaviours = report.subject, report.behaviours
    absent = len(subject.series.patches) - len(subject.patches)
    left = "The time limit was reached. " * report.lab.out_of_time + "Left to a full run"
    blocks = [
        table(["Patch", "Fixed", "Before", "After", "End of series", "Verdict"], patches),
        table(["Suite", "From", "Unpatched", "Patched", "Regressions", "Verdict"], suites),
        *(_section(one.patch.name, _patch_lines(one), quote) for one in report.proofs),
        *(_section(one.suite.name, _suite_lines(one), quote) for one in report.comparisons),
        _section("Other lines' tests", behaviours.problems if behaviours else (), quote),
        *map(quote, report.notes),
        f"PYTHON_ONLY left out {log.count(absent, 'patch')}." if absent else "",
        _section(left, report.left, quote),
        _summary(report),
    ]
    return "\n\n".join(filter(None, blocks))


def describe(change: Change) -> str:
    moved = f"{change.before.outcome} unpatched, {change.after.outcome} patched"
    if change.kind == "intended":
        return f"{moved}; {change.reason}"
    if change.kind == "flaky":
        return f"{moved}, but not when run again"
    return f"{moved}; {f'caused by {change.patch}' if change.patch else 'not yet traced'}"


def _section(title: str, lines: Iterable[str], quote: Callable[[str], str]) -> str:
    items = [f"- {quote(line)}" for line in lines]
    return "\n".join([f"{quote(title)}:", *items]) if items else ""


def _patch_row(proof: Proof) -> list[str]:
    verdict = proof.verdict.replace("failed", "FAILED")
    if verdict == "prepares":
        verdict += " " + escaped(", ".join(proof.patch.trailers.prepares))
    if not proof.tests:
        return [escaped(proof.patch.name), "", "", "", "", verdict]
    ends = [test.end.outcome for test in proof.tests if test.end]
    return [
        escaped(proof.patch.name),
        str(sum(test.fixed for test in proof.tests)),
        tally(test.before.outcome for test in proof.tests),
        tally(test.after.outcome for test in proof.tests),
        tally(ends) if ends else "not run",
        verdict,
    ]


def _suite_row(one: Comparison) -> list[str]:
    return [
        *map(escaped, (one.suite.name, one.suite.origin)),
        *(run.tally if run else "" for run in (one.before, one.after)),
        "" if one.verdict == "not run" or one.problems else str(len(one.regressions)),
        one.verdict.replace("failed", "FAILED"),
    ]


def _patch_lines(proof: Proof) -> Iterator[str]:
    yield from (f"error: {problem}" for problem in proof.problems)
    faults = [(test.test, *test.fault) for test in proof.tests if test.fault]
    yield from log.first([_explained(f"error: {a}: {how}", why) for a, how, why in faults], SHOWN)
    yield from (f"note: {note}" for note in proof.notes)


def _suite_lines(one: Comparison) -> Iterator[str]:
    yield from (f"error: {problem}" for problem in one.problems)
    for kind in ("regression", "flaky", "intended"):
        changes = (change for change in one.changes if change.kind == kind)
        lines = [_explained(f"{kind}: {it.test}: {describe(it)}", it.after) for it in changes]
        yield from log.first(lines, SHOWN)
    yield from (f"note: {note}" for note in one.notes)


def _explained(line: str, result: Result) -> str:
    return f"{line}\n    {result.reason}" if result.reason else line


def _summary(report: Report) -> str:
    parts = []
    for noun, verdicts in [
        ("patch", [one.verdict for one in report.proofs]),
        ("suite", [one.verdict for one in report.comparisons]),
    ]:
        if verdicts:
            counts = ", ".join(f"{verdicts.count(one)} {one}" for one in dict.fromkeys(verdicts))
            parts.append(f"{log.count(len(verdicts), noun)} ({counts})")
    if report.behaviours:
        parts.append(f"{len(report.behaviours.found)} of the other lines' test files pass")
    state = ("Passed" if report.ok else "FAILED") + " so far, partial" * bool(report.left)
    return f"{state}: {'; '.join(parts) or 'there was nothing to verify'}"
