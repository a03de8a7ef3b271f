"""A report as text: tables that are also Markdown, then what went wrong and what was left."""

from collections.abc import Iterator, Sequence

from torchpatch import log
from torchpatch.markdown import table
from torchpatch.testing.journal import Result, tally
from torchpatch.verify.proof import Proof
from torchpatch.verify.run import Report
from torchpatch.verify.suites import Change, Comparison

SHOWN = 10
"""Tests listed for one patch or suite. The files have them all."""


def render(report: Report) -> str:
    patches = [_patch_row(proof) for proof in report.proofs]
    suites = [_suite_row(comparison) for comparison in report.comparisons]
    blocks = [
        table(["Patch", "Fixed", "Before", "After", "End of series", "Verdict"], patches),
        table(["Suite", "Unpatched", "Patched", "Regressions", "Verdict"], suites),
        *(_section(one.patch.name, list(_patch_lines(one))) for one in report.proofs),
        *(_section(one.suite, list(_suite_lines(one))) for one in report.comparisons),
        "\n".join(report.notes),
        _section(
            f"{'The time limit was reached. ' if report.out_of_time else ''}"
            "Left to a full `make verify`",
            report.left,
        ),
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


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n  ".join([f"{title}:", *lines]) if lines else ""


def _patch_row(proof: Proof) -> list[str]:
    verdict = proof.verdict.replace("failed", "FAILED")
    if verdict == "prepares":
        verdict += " " + ", ".join(proof.patch.trailers.prepares)
    if not proof.tests:
        return [proof.patch.name, "", "", "", "", verdict]
    ends = [test.end.outcome for test in proof.tests if test.end]
    return [
        proof.patch.name,
        str(sum(test.fixed for test in proof.tests)),
        tally(test.before.outcome for test in proof.tests),
        tally(test.after.outcome for test in proof.tests),
        tally(ends) if ends else "not run",
        verdict,
    ]


def _suite_row(one: Comparison) -> list[str]:
    runs = [run.tally if run else "" for run in (one.before, one.after)]
    regressions = sum(change.kind == "regression" for change in one.changes)
    compared = one.verdict != "not run" and not one.problems
    return [
        one.suite,
        *runs,
        str(regressions) if compared else "",
        one.verdict.replace("failed", "FAILED"),
    ]


def _patch_lines(proof: Proof) -> Iterator[str]:
    yield from (f"error: {problem}" for problem in proof.problems)
    faults = [(test.test, *test.fault) for test in proof.tests if test.fault]
    yield from _some([_explained(f"error: {test}: {how}", why) for test, how, why in faults])
    yield from (f"note: {note}" for note in proof.notes)


def _suite_lines(one: Comparison) -> Iterator[str]:
    yield from (f"error: {problem}" for problem in one.problems)
    for kind in ("regression", "flaky", "intended"):
        lines = [
            (f"{kind}: {change.test}: {describe(change)}", change.after)
            for change in one.changes
            if change.kind == kind
        ]
        yield from _some([_explained(*pair) if kind != "intended" else pair[0] for pair in lines])
    yield from (f"note: {note}" for note in one.notes)


def _explained(line: str, result: Result) -> str:
    return f"{line}\n    {result.reason}" if result.reason else line


def _some(lines: Sequence[str]) -> list[str]:
    more = len(lines) - SHOWN
    return [*lines[:SHOWN], *([f"and {more} more, which verify.json lists"] if more > 0 else [])]


def _summary(report: Report) -> str:
    parts = []
    for noun, verdicts in [
        ("patch", [one.verdict for one in report.proofs]),
        ("suite", [one.verdict for one in report.comparisons]),
    ]:
        if verdicts:
            counts = ", ".join(f"{verdicts.count(one)} {one}" for one in dict.fromkeys(verdicts))
            parts.append(f"{log.count(len(verdicts), noun)} ({counts})")
    state = "FAILED" if not report.ok else "Passed so far" if report.left else "Passed"
    return f"{state}: {'; '.join(parts) or 'there was nothing to verify'}"
