"""show which of the faults a Python environment has"""

import collections
import dataclasses
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.markdown import table
from torchpatch.probe.host import Survey, headings, survey
from torchpatch.testing.pool import workers

COMPARE = options.names("COMPARE", "more interpreters, each for a column of its own")
JSON = options.switch("JSON", "print JSON, with each error and wrong value")
OPTIONS = (COMPARE, JSON)


def run(request: Request) -> int:
    settings = request.settings
    others = [_interpreter(name) for name in request[COMPARE]]
    first = (
        [settings.python]
        if request[options.PYTHON]
        else []
        if others
        else [_interpreter("python3")]
    )
    surveys = [survey(python, workers(settings)) for python in [*first, *others]]
    if request[JSON]:
        print(json.dumps({"environments": [dataclasses.asdict(one) for one in surveys]}, indent=2))
    else:
        print(_render(surveys))
    return 0


def _interpreter(name: str) -> Path:
    found = shutil.which(os.path.expanduser(name))
    if found is None:
        raise Failure(f"{name} is not a program", "Name an interpreter, such as env/bin/python.")
    return Path(found).absolute()


def _render(surveys: Sequence[Survey]) -> str:
    rows = [
        [row[0].topic, row[0].summary, *(finding.verdict for finding in row)]
        for row in zip(*(one.findings for one in surveys), strict=True)
    ]
    lines = [table(["Topic", "Example", *headings(surveys)], rows), ""]
    for heading, one in zip(headings(surveys), surveys, strict=True):
        counts = collections.Counter(finding.verdict for finding in one.findings)
        right = f"{counts.pop('right', 0)} of {len(one.findings)} right"
        faults = (f"{verdict}: {count}" for verdict, count in counts.most_common())
        lines.append(f"{heading}: {'; '.join([right, *faults])}")
    return "\n".join(lines)
