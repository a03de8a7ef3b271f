"""A report as files for CI: JSON with every result, and JUnit XML with every judgement."""

import dataclasses
import json
import re
from pathlib import Path
from xml.etree import ElementTree

from torchpatch import files
from torchpatch.markdown import escaped
from torchpatch.series.load import series_hash
from torchpatch.testing.journal import Outcome, Result
from torchpatch.verify import table
from torchpatch.verify.proof import Proof
from torchpatch.verify.run import Report
from torchpatch.verify.suites import Comparison

NAMES = ("verify.json", "verify.xml", "verify.md")
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write(report: Report, folder: Path) -> None:
    texts = json.dumps(as_json(report), indent=1), as_junit(report), table.render(report, escaped)
    for name, text in zip(NAMES, texts, strict=True):
        files.write(folder / name, text.encode(errors="replace") + b"\n")


def as_json(report: Report) -> dict[str, object]:
    subject = report.subject
    return {
        "format": 1,
        "ok": report.ok,
        "complete": not report.left,
        "line": subject.series.line,
        "series_hash": series_hash(subject.series.pin, subject.series.patches),
        "build": subject.target.profile if subject.needs_compiler(-1) else "wheel",
        "files_run": len(report.lab.finished),
        "patches": [_patch_json(proof) for proof in report.proofs],
        "suites": [_suite_json(comparison) for comparison in report.comparisons],
        "behaviours": report.behaviours and dataclasses.asdict(report.behaviours),
        "notes": report.notes,
        "left": report.left,
        "error": report.lab.failure and str(report.lab.failure),
    }


def _patch_json(proof: Proof) -> dict[str, object]:
    tests = [
        {
            "test": test.test,
            "before": test.before.outcome,
            "after": test.after.outcome,
            "end": test.end and test.end.outcome,
            "newest": test.newest and test.newest.outcome,
        }
        | ({"problem": test.fault[0], "detail": test.fault[1].detail} if test.fault else {})
        for test in proof.tests
    ]
    return {
        "patch": proof.patch.name,
        "verdict": proof.verdict,
        "fixed": sum(test.fixed for test in proof.tests),
        "prepares": proof.patch.trailers.prepares,
        "problems": proof.problems,
        "notes": proof.notes,
        "tests": tests,
    }


def _suite_json(one: Comparison) -> dict[str, object]:
    changes = [
        {
            "test": change.test,
            "kind": change.kind,
            "patch": change.patch,
            "reason": change.reason,
            "detail": change.after.detail,
        }
        for change in one.changes
    ]
    return {
        "suite": one.suite.name,
        "from": one.suite.origin,
        "verdict": one.verdict,
        "problems": one.problems,
        "notes": one.notes,
        "changes": changes,
        "tests": [
            {"test": test, "unpatched": before.outcome, "patched": after.outcome}
            for test, before, after in _pairs(one)
        ],
    }


def _pairs(one: Comparison) -> list[tuple[str, Result, Result]]:
    if not (one.before and one.after):
        return []
    tests = {**one.before.tests, **one.after.tests}
    return [(test, one.before.result(test), one.after.result(test)) for test in tests]


def as_junit(report: Report) -> str:
    """A case fails exactly where verify does: a test that also fails unpatched is skipped."""
    root = ElementTree.Element("testsuites", name="verify")
    for proof in report.proofs:
        suite = _suite(root, proof.patch.name, "proof", proof.verdict, proof.problems)
        for test in proof.tests:
            if test.fault:
                _case(suite, test.test, test.fault[1], "failure", test.fault[0])
            else:
                _case(suite, test.test, test.last)
    for one in report.comparisons:
        suite = _suite(root, one.suite.name, "comparison", one.verdict, one.problems)
        changes = {change.test: change for change in one.changes}
        for name, before, after in _pairs(one):
            if change := changes.get(name):
                tag = "failure" if change.kind == "regression" else "skipped"
                _case(suite, name, after, tag, f"{change.kind}: {table.describe(change)}")
            else:
                _case(suite, name, after, message=f"{before.outcome} unpatched, {after.outcome}")
    if report.behaviours:
        _suite(root, "behaviours", "record", "ok", tuple(report.behaviours.problems))
    if report.lab.failure:
        _suite(root, "verify", "run", "failed", (str(report.lab.failure),))
    for element in (root, *root):
        for attribute, tag in [("tests", "testcase"), ("failures", "failure"), ("skipped",) * 2]:
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return _NOT_XML.sub("?", ElementTree.tostring(root, "unicode"))


def _suite(
    root: ElementTree.Element, name: str, whole: str, verdict: str, problems: tuple[str, ...]
) -> ElementTree.Element:
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    tag = "failure" if problems else "skipped" if verdict == "not run" else None
    _case(suite, whole, Result(Outcome.PASSED), tag, "; ".join(problems) or verdict)
    return suite


def _case(
    suite: ElementTree.Element, name: str, result: Result, tag: str | None = None, message: str = ""
) -> None:
    case = ElementTree.SubElement(
        suite, "testcase", classname=suite.attrib["name"], name=name, time=str(result.seconds)
    )
    if tag or result.outcome != Outcome.PASSED:
        mark = ElementTree.SubElement(case, tag or "skipped", message=message or result.outcome)
        mark.text = result.detail
