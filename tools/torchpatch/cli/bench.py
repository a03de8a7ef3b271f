"""torchpatch bench"""

import argparse

from torchpatch.cli import options
from torchpatch.errors import Failure
from torchpatch.settings import Settings
from torchpatch.verify.benchmarks import BENCHMARKS, run_benchmark


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.variable(parser, "ONLY", f"some of: {', '.join(BENCHMARKS)}")
    parser.add_argument("options", nargs="*", help="after --, options for the benchmark's script")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    names = options.words(arguments.only) or tuple(BENCHMARKS)
    for name in names:
        if name not in BENCHMARKS:
            raise Failure(f"there is no benchmark {name}", f"They are: {', '.join(BENCHMARKS)}")
    for name in names:
        print(f"\n## {name}\n", flush=True)
        run_benchmark(settings, name, arguments.options)
    return 0
