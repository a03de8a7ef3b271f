"""torchpatch test"""

import argparse
import collections
import textwrap

from torchpatch.cli import options
from torchpatch.errors import Failure
from torchpatch.series.load import load_series
from torchpatch.settings import Settings
from torchpatch.verify.acceptance import accept_patched_wheel
from torchpatch.verify.batch import Results
from torchpatch.verify.journal import Outcome
from torchpatch.verify.selftest import COMPILER_TESTS, run_tool_tests

DETAILED = 10
"""Failures that are shown with their traceback. The rest get a line each."""
_NOT_RUN = (Outcome.SKIPPED, Outcome.XFAILED)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.variable(
        parser, "ONLY", "tool or patches: that half alone; compiler: the tests of `build`"
    )
    options.variable(
        parser, "WHEEL", "an official wheel for this machine to patch and test", type=options.path
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.only == "compiler":
        return show(run_tool_tests(settings, COMPILER_TESTS))
    if arguments.only not in (None, "tool", "patches"):
        raise Failure(f"ONLY={arguments.only} is neither tool nor patches nor compiler")
    series = None if arguments.only == "tool" else load_series(settings)
    results = {} if arguments.only == "patches" else run_tool_tests(settings)
    try:
        results |= accept_patched_wheel(settings, series, arguments.wheel) if series else {}
    except Failure:
        if results:
            show(results)
        raise
    return show(results)


def show(results: Results) -> int:
    """Print what did not pass and then the totals, and return the exit status."""
    skipped = {name: one for name, one in results.items() if one.outcome in _NOT_RUN}
    failed = {
        name: one for name, one in results.items() if one.outcome not in (Outcome.PASSED, *_NOT_RUN)
    }
    reasons = (
        (name.partition("::")[0], one.reason or one.outcome) for name, one in skipped.items()
    )
    for (file, reason), count in collections.Counter(reasons).items():
        print(f"skipped {count} in {file}: {reason}")
    for name in list(failed)[:DETAILED]:
        print(f"\n{name}\n{textwrap.indent(failed[name].detail, '    ')}\n")
    for name, result in failed.items():
        print(f"{result.outcome.upper()} {name}: {result.reason}")
    passed = len(results) - len(failed) - len(skipped)
    print(f"{passed} passed, {len(failed)} failed, {len(skipped)} skipped")
    return 1 if failed else 0
