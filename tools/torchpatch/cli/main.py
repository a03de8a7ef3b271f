"""Picks the command, and turns what goes wrong into a few lines and an exit status."""

import argparse
import errno
import importlib
import signal
import sys
from typing import NoReturn

from torchpatch.cli import console, options
from torchpatch.errors import Failure

COMMANDS = {
    "fetch": "download all that the other commands need into the cache",
    "apply": "get the pinned source and put the series on it, one commit a patch",
    "build": "apply if needed, compile, and write a wheel to dist/",
    "wheel": "put the Python-only patches into the official wheel; no compiler",
    "test": "run the tool's tests, and the Python-only patches' tests; no compiler",
    "test-build": "run every patch's tests on the built wheel, in a clean environment",
    "verify": "prove that each patch fixes its tests and that upstream's lose nothing",
    "lint": "check our code, the series, and the patches with PyTorch's own linters",
    "status": "show the base, the patches and what is not exported, or a wheel's contents",
    "export": "write the checkout's commits back to the patch files",
    "rebase": "move to a new pin, or resolve a patch that no longer applies",
    "submit": "send patches upstream as a stack, with ghstack",
    "probe": "show which of the faults a Python environment has",
    "bench": "run the benchmarks",
    "clean": "show what the cache holds, and free it",
    "help": "list the commands and variables",
}


def parser_for(command: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="torchpatch",
        description="A patch series for PyTorch, and the tool that builds it.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == command:
            module = importlib.import_module(f"torchpatch.cli.{name.replace('-', '_')}")
            if hasattr(module, "add_arguments"):
                module.add_arguments(subparser)
            options.add_common(subparser)
            subparser.set_defaults(run=module.run)
    return parser


def run(words: list[str]) -> int:
    logger = console.attach()
    try:
        arguments = parser_for(words[0] if words else None).parse_args(words)
        return int(arguments.run(arguments, options.settings_from(arguments)))
    except Failure as failure:
        logger.error(str(failure))
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = (
            ["Free some space (`make clean` shows the cache) and run this again."] if full else []
        )
        logger.error(str(Failure(f"{error.strerror or error}{where}", *advice)))
    except KeyboardInterrupt:
        logger.error("interrupted; run the same command again to resume")
        return 128 + signal.SIGINT
    return 1


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))
