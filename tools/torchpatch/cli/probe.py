"""show which of the faults a Python environment has"""

import collections
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.markdown import escaped, table
from torchpatch.probe.host import Survey, headings, survey
from torchpatch.testing.lab import workers

COMPARE = options.names("COMPARE", "more interpreters, each for a column of its own")
JSON = options.switch("JSON", "print JSON, with each error and wrong value")
OPTIONS = (COMPARE, JSON)


def run(request: Request) -> int:
    pythons = [*filter(None, [request[options.PYTHON]]), *map(_interpreter, request[COMPARE])]
    jobs = workers(request[options.JOBS])
    surveys = [survey(python, jobs) for python in pythons or [_interpreter("python3")]]
    if request[JSON]:
        print(json.dumps({"environments": [dataclasses.asdict(one) for one in surveys]}, indent=2))
    else:
        print(_render(surveys))
    return 0


def _interpreter(name: str) -> Path:
    try:
        return options.program(name)
    except ValueError as error:
        raise Failure(f"{name} {error}", "Name an interpreter, such as env/bin/python.") from None


def _render(surveys: Sequence[Survey]) -> str:
    rows = [
        [row[0].topic, row[0].summary, *(finding.verdict for finding in row)]
        for row in zip(*(one.findings for one in surveys), strict=True)
    ]
    lines = [table(["Topic", "Example", *map(escaped, headings(surveys))], rows), ""]
    for heading, one in zip(headings(surveys), surveys, strict=True):
        counts = collections.Counter(finding.verdict for finding in one.findings)
        right = f"{counts.pop('right', 0)} of {len(one.findings)} right"
        faults = (f"{verdict}: {count}" for verdict, count in counts.most_common())
        lines.append(f"{escaped(heading)}: {'; '.join([right, *faults])}")
    return "\n".join(lines)
