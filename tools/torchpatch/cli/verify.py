"""prove that each patch fixes its tests and that others' suites lose nothing"""

import dataclasses
import time

from torchpatch import log
from torchpatch.cli import build, options
from torchpatch.cli.request import Request
from torchpatch.cli.test import FRESH, every_line
from torchpatch.errors import Failure
from torchpatch.project import DEFAULT_LINE
from torchpatch.series.load import Series, find_patch
from torchpatch.series.pin import Pin, read_pin
from torchpatch.source.base import Source
from torchpatch.testing import runtime
from torchpatch.tree.apply import apply
from torchpatch.verify import records, table
from torchpatch.verify.limited import LimitedLab
from torchpatch.verify.plan import Plan, read_plan, suite_name
from torchpatch.verify.run import Scope, verify
from torchpatch.verify.sources import Sources
from torchpatch.verify.subject import checkout_subject, has_wheel, wheel_subject

PARTS = ("patches", "suites", "behaviours")

PATCH = options.names("PATCH", "verify these patches alone")
SUITE = options.names("SUITE", "compare these suites alone")
ONLY = options.some_of("ONLY", "do some parts alone", PARTS)
PYTHON_ONLY = options.switch(
    "PYTHON_ONLY", "verify the Python-only patches on the official wheel; no build"
)
TIME_LIMIT = options.value(
    "TIME_LIMIT", "minutes after which to stop and list what is left", options.positive
)
TEST_TIMEOUT = options.Option(
    "TEST_TIMEOUT", "seconds that one test may take (default 600)", options.positive, 600.0
)
UPDATE = options.switch("UPDATE", "rewrite the line's behaviours.toml", typed_only=True)
REPORTS = options.value(
    "REPORTS", "the folder for JSON and JUnit (default reports/LINE)", options.path, typed_only=True
)
OPTIONS = (
    PATCH, SUITE, ONLY, PYTHON_ONLY, TIME_LIMIT, TEST_TIMEOUT, FRESH, UPDATE, REPORTS,
    *build.OPTIONS,
)  # fmt: skip


def run(request: Request) -> int:
    target, minutes = build.target_of(request), request[TIME_LIMIT]
    deadline = minutes and time.monotonic() + 60 * minutes
    lab = LimitedLab(target, request[FRESH], request[TEST_TIMEOUT], deadline)
    series, lines = request.selection.load(), every_line(request)
    sources = sources_of(request)
    scope = _scope(request, series, sources.plan)
    folder = request[REPORTS] or request.project.workspace / "reports" / series.line
    for name in records.NAMES:
        (folder / name).unlink(missing_ok=True)
    if request[PYTHON_ONLY]:
        subject = wheel_subject(target, series)
    else:
        applied = apply(request.selection, request.source, allow_rewritten=True)
        subject = checkout_subject(target, applied, fork=bool(request.source.fork))
    report = verify(lab, subject, scope, sources, lines)
    records.write(report, folder)
    log.info(f"Wrote {', '.join(records.NAMES)} to {folder}")
    print(table.render(report), flush=True)
    if lab.failure:
        raise lab.failure
    return 0 if report.ok and (minutes or not report.left) else 1


def sources_of(request: Request) -> Sources:
    plan = read_plan([request.selection.folder, request.selection.extra])
    return Sources(build.target_of(request), plan, lender_of(request))


def lender_of(request: Request) -> tuple[Source, Pin] | None:
    """The default line, whose source has the tests and the linters that wheels lack."""
    folder = request.project.line(DEFAULT_LINE)
    if not folder.is_dir():
        return None
    source = dataclasses.replace(request.source, fork=None)
    if folder != request.selection.folder:
        managed = request.project.checkout(DEFAULT_LINE)
        source = dataclasses.replace(source, managed=managed, given=None)
    return source, read_pin(folder / "base.toml")


def fetch(request: Request) -> None:
    """Cache the suites, and the release on which statuses are measured."""
    sources = sources_of(request)
    sources.fetch()
    for newest in every_line(request)[-1:]:
        if has_wheel(newest, request.python):
            runtime.fetch(sources.target, newest)


def _scope(request: Request, series: Series, plan: Plan) -> Scope:
    named = {"patches": request[PATCH], "suites": request[SUITE]}
    parts = tuple(part for part in named if named[part]) or request[ONLY] or PARTS
    if request[ONLY] and not set(parts) <= set(request[ONLY]):
        raise Failure(f"ONLY={','.join(request[ONLY])} rules out what PATCH or SUITE names")
    possible = series.for_wheel.patches if request[PYTHON_ONLY] else series.patches
    chosen = [find_patch(name, series.patches) for name in request[PATCH]]
    if passed_over := [patch.name for patch in chosen if patch not in possible]:
        raise Failure(f"{passed_over[0]} needs the compiler", "Run this without PYTHON_ONLY.")
    suites = list(dict.fromkeys(map(suite_name, request[SUITE]))) or plan.suites
    if request[ONLY] == ("suites",) and not suites:
        raise Failure(f"{series.folder} has no verify.toml that names a suite", "Or give SUITE.")
    changed = any(request[one] for one in (options.SERIES, options.EXTRA, options.SKIP))
    measurable = not changed and has_wheel(series, request.python)
    if "behaviours" in request[ONLY] and not measurable:
        raise Failure("behaviours are measured on a line's wheel, without SERIES, EXTRA or SKIP")
    return Scope(
        [one for one in possible if "patches" in parts and (one in chosen or not chosen)],
        suites if "suites" in parts else [],
        "behaviours" in parts and measurable,
        request[UPDATE],
    )
