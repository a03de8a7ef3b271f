"""Runs the examples in an interpreter, and reads what they found."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, log, process
from torchpatch.errors import Failure

GUEST = Path(__file__).parent / "guest"
_START = "import sys; sys.path[:0] = sys.argv[1:2]; import guest.driver as d; d.main(*sys.argv[2:])"
SECONDS = 1800
"""The limit for importing torch and running everything. Each example has a limit of its own."""
_MADE_BY = {"wheel": "make wheel", "dev": "make build", "release": "make build"}


@dataclass(frozen=True)
class Finding:
    name: str
    topic: str
    summary: str
    verdict: str
    """right, raises, crashes, silently wrong, hangs or unavailable."""
    detail: str


@dataclass(frozen=True)
class Survey:
    python: str
    version: str
    profile: str | None
    """The manifest's; None for a PyTorch that torchpatch did not make."""
    findings: tuple[Finding, ...]

    @property
    def label(self) -> str:
        made_by = _MADE_BY.get(self.profile or "")
        return f"{self.version.partition('+')[0]}, {made_by}" if made_by else self.version


def survey(python: Path, jobs: int) -> Survey:
    """Probe the PyTorch that `python` imports, PYTHONPATH included."""
    log.info(f"Probing {python}")
    env = dict(os.environ)
    if entries := env.get("PYTHONPATH"):
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, entries.split(os.pathsep)))
    with files.scratch() as folder:
        report, printed = folder / "report.json", folder / "printed"
        command: process.Command = [python, "-c", _START, GUEST.parent, report, str(jobs)]
        status = process.logged(command, printed, cwd=folder, env=env, timeout=SECONDS)
        found, output = files.read_json(report), process.tail(printed.read_bytes(), 5)
    if found.get("no_torch"):
        raise Failure(
            f"{python} has no PyTorch",
            "Name an interpreter that has: make probe PYTHON=/path/to/env/bin/python",
        )
    if "findings" not in found:
        ending = f"gave no answer in {SECONDS} s" if status == process.TIMED_OUT else "failed"
        raise Failure(f"{python} {ending} while loading PyTorch or running the probe", output)
    findings = tuple(Finding(**one) for one in found["findings"])
    return Survey(str(python), found["version"], found["profile"], findings)


def headings(surveys: Sequence[Survey]) -> list[str]:
    """A name for each column, with the interpreter where the PyTorch alone does not tell."""
    labels = [one.label for one in surveys]
    return [
        one.label if labels.count(one.label) == 1 else f"{one.label} ({one.python})"
        for one in surveys
    ]
