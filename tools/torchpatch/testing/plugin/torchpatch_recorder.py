"""A pytest plugin that appends each test to a journal as it starts and as it ends.

It runs in PyTorch's environment, so it imports nothing of the tool.
"""

from __future__ import annotations

import fnmatch
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

DETAIL_CHARACTERS = 4000


def pytest_configure(config: pytest.Config) -> None:
    # Taken out of the environment, so that a pytest which a test starts records nothing.
    orders = json.loads(Path(os.environ.pop("TORCHPATCH_ORDERS")).read_text())
    config.pluginmanager.register(Recorder(orders))


class Recorder:
    def __init__(self, orders: dict[str, Any]) -> None:
        self.journal = Path(orders["journal"])
        self.only = set(orders["only"])
        self.left_out: list[str] = orders["left_out"]
        self.ended = set(orders["ended"])
        self.process = os.getpid()
        self.reports: list[pytest.TestReport] = []
        self.write(event="opened")

    def write(self, **entry: object) -> None:
        if os.getpid() == self.process:
            with self.journal.open("a") as journal:
                journal.write("\n" + json.dumps(entry))

    def wanted(self, name: str) -> bool:
        scopes = {name, name.partition("[")[0], name.partition("::")[0]}
        if self.only and not scopes & self.only:
            return False
        return not any(fnmatch.fnmatch(one, glob) for glob in self.left_out for one in scopes)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.write(event="unloaded", outcome=report.outcome, detail=_detail(report))

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        wanted = [item for item in items if self.wanted(_name(item.nodeid))]
        self.write(event="collected", tests=[_name(item.nodeid) for item in wanted])
        items[:] = [item for item in wanted if _name(item.nodeid) not in self.ended]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        self.reports = []
        self.write(event="started", test=_name(item.nodeid))
        yield
        # A subtest can fail its test, but one that is skipped says nothing of the others.
        failed = [report for report in self.reports if report.failed]
        skipped = [one for one in self.reports if one.skipped and not hasattr(one, "context")]
        if failed:
            outcome = "failed"
        elif skipped:
            outcome = "xfailed" if hasattr(skipped[0], "wasxfail") else "skipped"
        else:
            outcome = "passed"
        self.write(
            event="ended",
            test=_name(item.nodeid),
            outcome=outcome,
            seconds=round(sum(report.duration for report in self.reports), 3),
            detail=_detail((failed or skipped)[0]) if outcome in ("failed", "skipped") else "",
        )


def _name(node: str) -> str:
    return node.partition("::")[2]


def _detail(report: pytest.CollectReport | pytest.TestReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    return report.longreprtext[-DETAIL_CHARACTERS:]
