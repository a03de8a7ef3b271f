"""put the Python-only patches into the official wheel; no compiler"""

from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.source import official
from torchpatch.wheels.repack import patched_wheel

WHEEL = options.value(
    "WHEEL",
    "an official wheel, for any platform or variant, in place of the pinned one",
    options.path,
)
OPTIONS = (WHEEL,)


def run(request: Request) -> int:
    if fork := request[options.BASE]:
        raise Failure(
            f"the official wheel cannot hold the fork BASE={fork}",
            "Use `make build`, or give the fork's Python changes as patches in EXTRA.",
        )
    series = request.selection.load()
    wheel = request[WHEEL] or official.obtain(request.cache, series.pin, request.python)
    print(patched_wheel(request.cache, series, wheel, request.project.dist)[0])
    return 0
