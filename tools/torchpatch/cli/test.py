"""run the tool's tests, and the Python-only patches' tests; no compiler"""

import collections
import textwrap

from torchpatch.cli import build, options, wheel
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.series.lines import releases
from torchpatch.series.load import Selection, Series
from torchpatch.source import official
from torchpatch.testing.acceptance import Acceptance
from torchpatch.testing.journal import NOT_RUN
from torchpatch.testing.lab import Lab, Results
from torchpatch.testing.selftest import COMPILER_TESTS, TESTS, run_tool_tests

DETAILED = 10
"""Failures that are shown with their traceback. The rest get a line each."""

ONLY = options.value(
    "ONLY",
    "tool or patches: that half alone; compiler: the tests of `build`",
    options.one_of(("tool", "patches", "compiler")),
)
WHEEL = options.value("WHEEL", "an official wheel for this machine to patch and test", options.path)
FRESH = options.switch("FRESH", "run again what the cache has results for")
OPTIONS = (ONLY, WHEEL, FRESH, *build.OPTIONS)


def run(request: Request) -> int:
    lab, only = Lab(build.target_of(request), request[FRESH]), request[ONLY]
    series = wheel.series_for(request, request[WHEEL]) if only in (None, "patches") else None
    results = {}
    if only != "patches":
        unset = [option.name for option in (*options.COMMON, *OPTIONS)]
        tests = COMPILER_TESTS if only == "compiler" else TESTS
        results = run_tool_tests(lab, request.project.root, tests, unset)
    if series:
        try:
            origin = request[WHEEL] or official.obtain(request.cache, series.pin, request.python)
            acceptance = Acceptance(lab, request.project, series, every_line(request))
            results |= acceptance.patched_wheel(origin)
        except Failure:
            if results:
                show(results)
            raise
    return show(results)


def every_line(request: Request) -> list[Series]:
    """The project's own lines, oldest first; none for a SERIES of the user's."""
    folders = {} if request[options.SERIES] else releases(request.project)
    return [Selection(folder).load() for folder in folders]


def show(results: Results) -> int:
    """Print what did not pass and then the totals, and return the exit status."""
    skipped = {name: one for name, one in results.items() if one.outcome in NOT_RUN}
    failed = {name: one for name, one in results.items() if not one.sound}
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
