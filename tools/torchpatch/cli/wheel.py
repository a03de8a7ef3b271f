"""put the Python-only patches into the official wheel; no compiler"""

from pathlib import Path

from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.series.load import Series
from torchpatch.source import official
from torchpatch.wheels.chain import require_extra_whole
from torchpatch.wheels.repack import patched_wheel

WHEEL = options.value(
    "WHEEL",
    "an official wheel, for any platform or variant, in place of the pinned one",
    options.path,
)
OPTIONS = (WHEEL,)


def series_for(request: Request, wheel: Path | None) -> Series:
    """The series, if the official binaries can take all that the user gave."""
    if fork := request[options.BASE]:
        raise Failure(
            f"the official wheel cannot hold the fork BASE={fork}",
            "Use `make build`, or give the fork's Python changes as patches in EXTRA.",
        )
    series = request.selection_for(wheel).load()
    require_extra_whole(series)
    return series


def run(request: Request) -> int:
    series = series_for(request, request[WHEEL])
    wheel = request[WHEEL] or official.obtain(request.cache, series.pin, request.python)
    print(patched_wheel(request.cache, series, wheel, request.project.dist)[0])
    return 0
