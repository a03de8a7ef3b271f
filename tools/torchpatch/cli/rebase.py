"""torchpatch rebase"""

import argparse

from torchpatch.cli import options
from torchpatch.errors import Failure
from torchpatch.settings import Settings
from torchpatch.upstream import rebase
from torchpatch.upstream.export import check_other_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.variable(
        parser, "ONTO", "the new pin: a release, a git revision, a wheel, a line or a base.toml"
    )
    options.switch(parser, "CONTINUE", "go on after resolving a conflict")
    options.switch(parser, "DROP", "drop the patch that conflicts from the series, and go on")
    options.switch(parser, "ABORT", "put the checkout back as it was")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    resuming = getattr(arguments, "continue")
    if resuming + arguments.drop + arguments.abort > 1:
        raise Failure("give only one of CONTINUE, DROP and ABORT")
    if arguments.abort:
        rebase.abort(settings)
        return 0
    if resuming or arguments.drop:
        done: rebase.Rebased | None = rebase.proceed(settings, drop=arguments.drop)
    else:
        done = rebase.start(settings, arguments.onto)
    if done:
        width = max(map(len, done.outcomes), default=0)
        for name, outcome in done.outcomes.items():
            print(f"{name:<{width}}  {outcome}")
        check_other_lines(settings, done.plan)
    return 0
