"""make the line for another release from the nearest one, and test it"""

import re

from torchpatch import log
from torchpatch.author import line, rebase
from torchpatch.cli import build, console, options
from torchpatch.cli.rebase import ABORT, CONTINUE, DROP, is_resuming
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.series.load import Selection
from torchpatch.source.base import Source
from torchpatch.testing.lab import Lab


def _release(text: str) -> str:
    if not re.fullmatch(r"\d+\.\d+\.\d+", text):
        raise ValueError("is not a release such as 2.17.0")
    return text


VERSION = options.value("VERSION", "the release, such as 2.17.0", _release, typed_only=True)
OPTIONS = (VERSION, CONTINUE, DROP, ABORT, build.TOOLCHAIN)


def run(request: Request) -> int:
    if not (version := request[VERSION]):
        raise Failure("name the release", "For example: make line VERSION=2.17.0")
    project, lab = request.project, Lab(build.target_of(request))
    selection = Selection(project.line(version))
    mirror = request[options.DEBIAN_MIRROR]
    source = Source(request.cache, project.checkout(version), debian_mirror=mirror)
    if not is_resuming(request):
        done = line.start(lab, project, source, version)
    elif request[ABORT]:
        line.abort(selection, source)
        return 0
    else:
        done = rebase.proceed(selection, source, drop=request[DROP])
    if done:
        console.table([*done.outcomes.items()])
    else:
        log.info(f"Line {version} is there already, so only its tests are run")
    runs = line.check(lab, selection, source)
    for file, result in runs.items():
        print(f"{'passed' if result.passed else 'FAILED':<8}{file}: {result.tally}")
    if failed := sum(not result.passed for result in runs.values()):
        raise Failure(
            f"line {version} is written, but {log.count(failed, 'test file')} did not pass on it",
            f"To see why: make test LINE={version} ONLY=patches",
            f"Amend the commits in {source.managed}, then: make export LINE={version} UNSHARE=1",
        )
    return 0
