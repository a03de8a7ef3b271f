"""write the checkout's commits back to the patch files"""

from torchpatch import log
from torchpatch.author.export import check_other_lines, export
from torchpatch.author.plan import Choices, Plan
from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.settings import Settings

TO_LINE = options.switch(
    "TO_LINE", "send new commits to the line although EXTRA is set", typed_only=True
)
UNSHARE = options.switch(
    "UNSHARE", "give this line its own copy of a shared patch that changed", typed_only=True
)
FORCE = options.switch("FORCE", "let the checkout win where export would refuse", typed_only=True)
OPTIONS = (TO_LINE, UNSHARE, FORCE)


def run(request: Request) -> int:
    settings = request.settings
    choices = Choices(settings.extra, request[TO_LINE], request[UNSHARE], request[FORCE])
    plan = export(settings, choices)
    _show_files(plan, settings)
    if not plan.writes:
        log.info("Nothing to export: the patch files have all of the checkout's commits")
    check_other_lines(settings, plan)
    return 0


def _show_files(plan: Plan, settings: Settings) -> None:
    for path, data in plan.writes.items():
        shown = path.relative_to(settings.root) if path.is_relative_to(settings.root) else path
        print(f"{'deleted' if data is None else 'wrote':<8}{shown}")
