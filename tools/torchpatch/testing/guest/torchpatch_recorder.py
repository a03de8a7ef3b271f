"""Runs one file, appending each test to a journal as it starts and as it ends."""

from __future__ import annotations

import ast
import fnmatch
import gc
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

DETAIL_CHARACTERS = 4000


def run(orders: dict[str, Any]) -> int:
    recorder = Recorder(orders)
    if orders["options"] is not None:
        return pytest.main([*orders["options"], orders["file"]], [recorder])
    recorder.write(event="collected", tests=[""], defined=0, hidden=[])
    recorder.write(event="started", test="")
    status = subprocess.call([sys.executable, orders["file"]])
    printed = Path(orders["log"]).read_text(errors="replace")[-DETAIL_CHARACTERS:]
    recorder.end("", "failed" if status else "passed", 0, printed)
    return 0


class Recorder:
    def __init__(self, orders: dict[str, Any]) -> None:
        self.orders = orders
        self.process = os.getpid()
        self.reports: list[pytest.TestReport] = []

    def write(self, **entry: object) -> None:
        if os.getpid() == self.process:
            with open(self.orders["journal"], "a") as journal:
                journal.write("\n" + json.dumps(entry))

    def end(self, test: str, outcome: str, seconds: float, detail: str) -> None:
        self.write(event="ended", test=test, outcome=outcome, seconds=seconds, detail=detail)

    def wanted(self, name: str) -> bool:
        scopes = {name, name.partition("[")[0], name.partition("::")[0]}
        only, left_out = self.orders["only"], self.orders["left_out"]
        if only and not scopes.intersection(only):
            return False
        return not any(fnmatch.fnmatch(one, glob) for glob in left_out for one in scopes)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.write(event="unloaded", outcome=report.outcome, detail=_detail(report))

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        gc.freeze()
        gc.enable()
        wanted = {_name(item): item for item in items if self.wanted(_name(item))}
        defined = list(filter(self.wanted, _defined(Path(self.orders["file"])))) if items else []
        # Parametrizing a test adds to its name, and may rename its class.
        names = "".join(f" {item.name}" for item in items)
        hidden = [test for test in defined if f" {test.rpartition('::')[2]}" not in names]
        self.write(event="collected", tests=list(wanted), defined=len(defined), hidden=hidden)
        items[:] = [item for name, item in wanted.items() if name not in self.orders["ended"]]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        self.reports = []
        self.write(event="started", test=_name(item))
        yield
        # A subtest can fail its test, but one that is skipped says nothing of the others.
        failed = [report for report in self.reports if report.failed]
        skipped = [one for one in self.reports if one.skipped and not hasattr(one, "context")]
        outcome, detail = "passed", ""
        if failed:
            outcome, detail = "failed", _detail(failed[0])
        elif skipped and hasattr(skipped[0], "wasxfail"):
            outcome = "xfailed"
        elif skipped:
            outcome, detail = "skipped", _detail(skipped[0])
        self.end(_name(item), outcome, round(sum(one.duration for one in self.reports), 3), detail)


def _defined(file: Path) -> Iterator[str]:
    for node in ast.parse(file.read_bytes()).body:
        scope, body = (f"{node.name}::", node.body) if type(node) is ast.ClassDef else ("", [node])
        functions = (one for one in body if isinstance(one, ast.FunctionDef))
        yield from (scope + one.name for one in functions if one.name.startswith("test"))


def _name(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2]


def _detail(report: pytest.CollectReport | pytest.TestReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    return report.longreprtext[-DETAIL_CHARACTERS:]
