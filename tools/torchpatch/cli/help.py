"""list the commands and variables"""

import textwrap
from collections.abc import Iterable
from typing import Any

from torchpatch import markdown
from torchpatch.cli import build, options
from torchpatch.cli.main import COMMANDS, own_options, summary_of
from torchpatch.cli.options import Option
from torchpatch.cli.request import Request

MARKDOWN = options.switch("MARKDOWN", "print docs/options.md")
OPTIONS = (MARKDOWN,)

_INTRODUCTION = """\
Each target is also a command, and each variable a flag: `make apply LINE=2.16.0` is
`torchpatch apply --line 2.16.0`. A variable may come from the environment, and the tool then says
so. One that is marked * sends, overwrites or deletes, or chooses what to, and counts on the command
line alone. `--debug` shows each program that is run, and tracebacks; `ARGS=--debug` passes it
through make. `torchpatch --version` prints the tool's version."""
_ENVIRONMENT = "`TORCHPATCH_CACHE` in the environment moves the cache from `~/.cache/torchpatch`."


def run(request: Request) -> int:
    if request[MARKDOWN]:
        print(reference(), end="")
        return 0
    print(_INTRODUCTION, _ENVIRONMENT, sep="\n", end="\n\n")
    for command in COMMANDS:
        print(f"{command:<15}{summary_of(command)}")
        _list(own_options(command))
    print("\nCommon variables:")
    _list(options.COMMON)
    print(f"\nLines: {', '.join(request.project.lines())}")
    return 0


def reference() -> str:
    def row(option: Option[Any]) -> list[str]:
        return [f"`{_label(option)}`{' *' * option.typed_only}", option.help]

    common = (*options.COMMON, *build.OPTIONS)
    own = [
        line
        for command in COMMANDS
        for line in (
            [f"**`{command}`**", "", summary_of(command)],
            *(["", *row(one)] for one in own_options(command) if one not in build.OPTIONS),
        )
    ]
    blocks = [
        "# Targets and variables",
        "<!-- Written by: make -s help MARKDOWN=1 > docs/options.md -->",
        f"{_INTRODUCTION}\n{_ENVIRONMENT}",
        markdown.table(["common variable", "meaning"], [row(one) for one in common]),
        markdown.table(["target", "variable", "meaning"], own),
    ]
    return "\n\n".join(blocks) + "\n"


def _list(listed: Iterable[Option[Any]]) -> None:
    for option in listed:
        label = f"    {_label(option)}{' *' * option.typed_only}"
        print(textwrap.fill(f"{label:<22}{option.help}", 100, subsequent_indent=" " * 22))


def _label(option: Option[Any]) -> str:
    if option.positional:
        return f"ARGS={option.name}"
    return option.name + "=1" * option.is_switch
