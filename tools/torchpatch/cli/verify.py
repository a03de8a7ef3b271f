"""torchpatch verify"""

import argparse
import math

from torchpatch import log
from torchpatch.cli import options
from torchpatch.errors import Failure
from torchpatch.settings import Settings
from torchpatch.verify import records, table
from torchpatch.verify.lab import Limits
from torchpatch.verify.run import Scope, verify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.variable(parser, "PATCH", "verify these patches alone")
    options.variable(parser, "SUITE", "compare these of upstream's suites alone")
    options.variable(parser, "ONLY", "patches or suites: do that half alone")
    options.switch(
        parser, "PYTHON_ONLY", "verify the Python-only patches on the official wheel; no compiler"
    )
    options.variable(parser, "TIME_LIMIT", "minutes after which to stop and list what is left")
    options.variable(
        parser, "TEST_TIMEOUT", "seconds that one test may take (default 600)", default="600"
    )
    options.switch(parser, "FRESH", "run again what the cache has results for")
    options.variable(
        parser, "REPORTS", "the folder for JSON and JUnit (default reports/LINE)", type=options.path
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    scope = _scope(arguments)
    limits = Limits(
        _positive("TEST_TIMEOUT", arguments.test_timeout, "seconds"),
        arguments.time_limit and 60 * _positive("TIME_LIMIT", arguments.time_limit, "minutes"),
        arguments.fresh,
    )
    folder = arguments.reports or settings.workspace / "reports" / settings.series_folder.name
    for name in records.NAMES:
        (folder / name).unlink(missing_ok=True)
    report = verify(settings, scope, limits)
    print(table.render(report), flush=True)
    records.write(report, folder)
    log.info(f"Wrote {', '.join(records.NAMES)} to {folder}")
    if report.failure:
        raise report.failure
    return 0 if report.ok else 1


def _scope(arguments: argparse.Namespace) -> Scope:
    patches, suites = options.words(arguments.patch), options.words(arguments.suite)
    if arguments.only not in (None, "patches", "suites"):
        raise Failure(
            f"ONLY={arguments.only} is neither patches nor suites",
            "To name a patch, use PATCH; to name a suite, SUITE.",
        )
    if (arguments.only == "suites" and patches) or (arguments.only == "patches" and suites):
        raise Failure(f"ONLY={arguments.only} rules out {'PATCH' if patches else 'SUITE'}")
    if patches or suites:
        return Scope(patches, suites, arguments.python_only)
    return Scope(
        () if arguments.only == "suites" else None,
        () if arguments.only == "patches" else None,
        arguments.python_only,
    )


def _positive(name: str, value: str, unit: str) -> float:
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not 0 < number < 1e6:
        raise Failure(f"{name}={value} is not a positive number of {unit}")
    return number
