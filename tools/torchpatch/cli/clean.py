"""torchpatch clean"""

import argparse

from torchpatch import log
from torchpatch.build import cache
from torchpatch.cli import options
from torchpatch.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It frees nothing unless it is given a line, a profile or --all."
    options.switch(parser, "ALL", "free everything, downloads and the compile cache included")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    counted: set[int] = set()
    kept = 0
    print(settings.cache)
    for item in list(cache.items(settings.cache)):
        size = cache.size(item.path, counted)
        named = bool(arguments.line or arguments.profile)
        matches = arguments.line in (None, item.line) and arguments.profile in (None, item.profile)
        chosen = matches if named else arguments.all
        if chosen:
            cache.free(item)
        else:
            kept += size
        name = str(item.path.relative_to(settings.cache))
        print(f"  {name:<44}{size / 1e6:>8,.0f} MB{'  freed' if chosen else ''}")
    print(f"  {'kept in all':<44}{kept / 1e6:>8,.0f} MB")
    if not (arguments.line or arguments.profile or arguments.all):
        log.info("To free some: make clean LINE=2.6.0 [PROFILE=dev], or make clean ALL=1")
    return 0
