"""move to a new pin, or resolve a patch that no longer applies"""

from torchpatch.author import rebase
from torchpatch.author.export import check_other_lines
from torchpatch.cli import options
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
    settings = request.settings
    resuming = request[CONTINUE]
    if resuming + request[DROP] + request[ABORT] > 1:
        raise Failure("give only one of CONTINUE, DROP and ABORT")
    if request[ABORT]:
        rebase.abort(settings)
        return 0
    if resuming or request[DROP]:
        done: rebase.Rebased | None = rebase.proceed(settings, drop=request[DROP])
    else:
        done = rebase.start(settings, request[ONTO])
    if done:
        width = max(map(len, done.outcomes), default=0)
        for name, outcome in done.outcomes.items():
            print(f"{name:<{width}}  {outcome}")
        check_other_lines(settings, done.plan)
    return 0
