"""torchpatch export"""

import argparse

from torchpatch import log
from torchpatch.cli import options
from torchpatch.settings import Settings
from torchpatch.upstream.export import check_other_lines, export
from torchpatch.upstream.plan import Choices, Plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.switch(parser, "TO_LINE", "send new commits to the line although EXTRA is set")
    options.switch(parser, "UNSHARE", "give this line its own copy of a shared patch that changed")
    options.switch(parser, "FORCE", "let the checkout win where export would refuse")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    choices = Choices(settings.extra, arguments.to_line, arguments.unshare, arguments.force)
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
