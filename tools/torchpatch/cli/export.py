"""write the checkout's commits back to the patch files"""

from torchpatch import log
from torchpatch.author.export import export
from torchpatch.author.plan import Choices
from torchpatch.author.save import check_other_lines
from torchpatch.cli import options
from torchpatch.cli.request import Request

TO_LINE = options.switch(
    "TO_LINE", "send new commits to the line although EXTRA is set", typed_only=True
)
UNSHARE = options.switch(
    "UNSHARE", "give this line its own copy of a shared patch that changed", typed_only=True
)
FORCE = options.switch("FORCE", "let the checkout win where export would refuse", typed_only=True)
OPTIONS = (TO_LINE, UNSHARE, FORCE)


def run(request: Request) -> int:
    choices = Choices(request.selection.extra, request[TO_LINE], request[UNSHARE], request[FORCE])
    plan, root = export(request.selection, request.source, choices), request.project.root
    for path, data in plan.writes.items():
        shown = path.relative_to(root) if path.is_relative_to(root) else path
        print(f"{'deleted' if data is None else 'wrote':<8}{shown}")
    if not plan.writes:
        log.info("Nothing to export: the patch files have all of the checkout's commits")
    check_other_lines(plan, request.source)
    return 0
