"""torchpatch wheel"""

import argparse

from torchpatch.build.repack import patched_wheel
from torchpatch.cli import options
from torchpatch.series.load import load_series
from torchpatch.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.variable(
        parser,
        "WHEEL",
        "an official wheel of this release, for any platform or variant, to patch",
        type=options.path,
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    path, _ = patched_wheel(settings, load_series(settings), arguments.wheel)
    print(path)
    return 0
