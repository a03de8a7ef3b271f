"""torchpatch apply"""

import argparse
import dataclasses

from torchpatch.cli import options
from torchpatch.errors import Failure
from torchpatch.settings import Settings
from torchpatch.tree.apply import apply


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tree",
        nargs="?",
        type=options.path,
        metavar="TREE",
        help="a git checkout to patch in place",
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.tree:
        if not arguments.tree.is_dir():
            raise Failure(f"{arguments.tree} is not a folder", "TREE is a git checkout to patch.")
        settings = dataclasses.replace(settings, pytorch_src=str(arguments.tree))
    apply(settings)
    return 0
