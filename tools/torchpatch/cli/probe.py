"""torchpatch probe"""

import argparse
import collections
import dataclasses
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from torchpatch.cli import options
from torchpatch.errors import Failure
from torchpatch.settings import Settings
from torchpatch.verify.pool import workers
from torchpatch.verify.probe.host import Survey, headings, survey
from torchpatch.verify.table import table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.variable(parser, "COMPARE", "more interpreters, each for a column of its own")
    options.switch(parser, "JSON", "print JSON, with each error and wrong value")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    others = [_interpreter(name) for name in options.words(arguments.compare)]
    first = [settings.python] if arguments.python else [] if others else [_interpreter("python3")]
    surveys = [survey(python, workers(settings)) for python in [*first, *others]]
    if arguments.json:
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
