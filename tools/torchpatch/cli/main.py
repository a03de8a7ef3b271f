"""Picks the command, and turns what goes wrong into a few lines and an exit status."""

import argparse
import contextlib
import errno
import gc
import importlib
import os
import signal
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from torchpatch import __version__, log
from torchpatch.cli import console, options
from torchpatch.cli.options import Option
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.project import find_project

COMMANDS = (
    "fetch", "apply", "build", "wheel", "install", "uninstall",
    "test", "test-build", "verify", "lint",
    "status", "export", "rebase", "line", "submit",
    "probe", "bench", "release-check", "clean", "help",
)  # fmt: skip


def module_of(command: str) -> ModuleType:
    return importlib.import_module(f"torchpatch.cli.{command.replace('-', '_')}")


def summary_of(command: str) -> str:
    return str(module_of(command).__doc__).partition("\n")[0]


def own_options(command: str) -> tuple[Option[Any], ...]:
    """A command may declare a common option again, to give it a narrower meaning."""
    return getattr(module_of(command), "OPTIONS", ())


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="torchpatch", description="A patch series for PyTorch, and the tool that builds it."
    )
    parser.add_argument("--version", action="version", version=f"torchpatch {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    debug = "show each program that is run, and tracebacks"
    parser.add_argument("--debug", action="store_true", help=debug)
    for name in [word for word in words[:2] if word in COMMANDS][:1] or COMMANDS:
        summary = summary_of(name)
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        common = own.add_argument_group("common options")
        declared = {option.name: option for option in own_options(name)}
        for option in declared.values():
            _add(own, option)
        for option in (one for one in options.COMMON if one.name not in declared):
            _add(common, option)
        common.add_argument("--debug", action="store_true", default=argparse.SUPPRESS, help=debug)
        # make exports the variables of its own command line, and names them here.
        common.add_argument("--make-variables", default="", help=argparse.SUPPRESS)
        if rest := getattr(module_of(name), "REST", None):
            own.add_argument("rest", nargs="*", metavar="WORD", help=rest)
    return parser.parse_args(words)


def _add(parser: argparse._ActionsContainer, option: Option[Any]) -> None:
    if option.positional:
        parser.add_argument(option.name, nargs="?", help=option.help)
    elif option.is_switch:
        parser.add_argument(
            option.flag, dest=option.name, action="store_const", const="1", help=option.help
        )
    else:
        parser.add_argument(option.flag, dest=option.name, help=option.help)


def _request(arguments: argparse.Namespace) -> Request:
    typed = {name: os.environ.get(name, "") for name in arguments.make_variables.split()}
    typed |= {name: text for name, text in vars(arguments).items() if isinstance(text, str)}
    return Request(find_project(Path.cwd()), typed, getattr(arguments, "rest", ()))


def run(words: list[str]) -> int:
    arguments = parse(words)
    logger = console.attach(debug=arguments.debug)
    try:
        with contextlib.closing(_request(arguments)) as request:
            return int(module_of(arguments.command).run(request))
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (Failure, OSError, KeyboardInterrupt) as error:
        log.debug("", exc_info=True)
        logger.error(_explain(error))
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1


def _explain(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted; run the same command again to resume"
    if not isinstance(error, OSError):
        return str(error)
    cause = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}"
    advice = "Free some space (`make clean` shows the cache) and run this again."
    return str(Failure(cause, advice)) if error.errno in (errno.ENOSPC, errno.EDQUOT) else cause


def main() -> NoReturn:
    gc.set_threshold(100_000)  # A tree's listing is many objects, and none is garbage.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))
