"""run the tool's tests, and the Python-only patches' tests; no compiler"""

import collections
import textwrap

from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.testing.acceptance import accept_patched_wheel
from torchpatch.testing.batch import Results
from torchpatch.testing.journal import Outcome
from torchpatch.testing.selftest import COMPILER_TESTS, run_tool_tests

DETAILED = 10
"""Failures that are shown with their traceback. The rest get a line each."""
_NOT_RUN = (Outcome.SKIPPED, Outcome.XFAILED)


ONLY = options.value(
    "ONLY",
    "tool or patches: that half alone; compiler: the tests of `build`",
    options.one_of(("tool", "patches", "compiler")),
)
WHEEL = options.value("WHEEL", "an official wheel for this machine to patch and test", options.path)
OPTIONS = (ONLY, WHEEL)


def run(request: Request) -> int:
    settings = request.settings
    if request[ONLY] == "compiler":
        return show(run_tool_tests(settings, COMPILER_TESTS))
    series = None if request[ONLY] == "tool" else settings.selection.load()
    results = {} if request[ONLY] == "patches" else run_tool_tests(settings)
    try:
        results |= accept_patched_wheel(settings, series, request[WHEEL]) if series else {}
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
