"""move to a new pin, or resolve a patch that no longer applies"""

from torchpatch.author import rebase
from torchpatch.author.save import check_other_lines
from torchpatch.cli import console, options
from torchpatch.cli.request import Request
from torchpatch.errors import Failure

ONTO = options.value(
    "ONTO",
    "the new pin: a release, a git revision, a wheel, a line or a base.toml",
    str,
    typed_only=True,
)
CONTINUE = options.switch("CONTINUE", "go on after resolving a conflict", typed_only=True)
DROP = options.switch(
    "DROP", "drop the patch that conflicts from the series, and go on", typed_only=True
)
ABORT = options.switch("ABORT", "put the checkout back as it was", typed_only=True)
OPTIONS = (ONTO, CONTINUE, DROP, ABORT)


def run(request: Request) -> int:
    selection, source = request.selection, request.source
    if not is_resuming(request):
        done = rebase.start(selection, source, request.python, request[ONTO])
    elif request[ABORT]:
        rebase.abort(source)
        return 0
    else:
        done = rebase.proceed(selection, source, drop=request[DROP])
    if done:
        console.table([*done.outcomes.items()])
        check_other_lines(done.plan, source)
    return 0


def is_resuming(request: Request) -> bool:
    given = request[CONTINUE] + request[DROP] + request[ABORT]
    if given > 1:
        raise Failure("give only one of CONTINUE, DROP and ABORT")
    return bool(given)
