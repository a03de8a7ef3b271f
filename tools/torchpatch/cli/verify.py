"""prove that each patch fixes its tests and that upstream's lose nothing"""

from torchpatch import log
from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.verify import records, table
from torchpatch.verify.lab import Limits
from torchpatch.verify.run import Scope, verify

PATCH = options.names("PATCH", "verify these patches alone")
SUITE = options.names("SUITE", "compare these of upstream's suites alone")
ONLY = options.value(
    "ONLY", "patches or suites: do that half alone", options.one_of(("patches", "suites"))
)
PYTHON_ONLY = options.switch(
    "PYTHON_ONLY", "verify the Python-only patches on the official wheel; no compiler"
)
TIME_LIMIT = options.value(
    "TIME_LIMIT", "minutes after which to stop and list what is left", options.positive
)
TEST_TIMEOUT = options.Option(
    "TEST_TIMEOUT", "seconds that one test may take (default 600)", options.positive, 600.0
)
FRESH = options.switch("FRESH", "run again what the cache has results for")
REPORTS = options.value(
    "REPORTS", "the folder for JSON and JUnit (default reports/LINE)", options.path, typed_only=True
)
OPTIONS = (PATCH, SUITE, ONLY, PYTHON_ONLY, TIME_LIMIT, TEST_TIMEOUT, FRESH, REPORTS)


def run(request: Request) -> int:
    settings = request.settings
    scope = _scope(request)
    minutes = request[TIME_LIMIT]
    limits = Limits(request[TEST_TIMEOUT], minutes and 60 * minutes, request[FRESH])
    folder = request[REPORTS] or settings.workspace / "reports" / settings.selection.folder.name
    for name in records.NAMES:
        (folder / name).unlink(missing_ok=True)
    report = verify(settings, scope, limits)
    print(table.render(report), flush=True)
    records.write(report, folder)
    log.info(f"Wrote {', '.join(records.NAMES)} to {folder}")
    if report.failure:
        raise report.failure
    return 0 if report.ok else 1


def _scope(request: Request) -> Scope:
    patches, suites = request[PATCH], request[SUITE]
    if (request[ONLY] == "suites" and patches) or (request[ONLY] == "patches" and suites):
        raise Failure(f"ONLY={request[ONLY]} rules out {'PATCH' if patches else 'SUITE'}")
    if patches or suites:
        return Scope(patches, suites, request[PYTHON_ONLY])
    return Scope(
        () if request[ONLY] == "suites" else None,
        () if request[ONLY] == "patches" else None,
        request[PYTHON_ONLY],
    )
