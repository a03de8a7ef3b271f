"""The options that every command takes. Each defaults to the make variable of its name."""

import argparse
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from torchpatch.errors import Failure
from torchpatch.settings import DEFAULT_LINE, PROFILES, Settings, find_project

Parser = argparse.ArgumentParser | argparse._ArgumentGroup


def variable(parser: Parser, name: str, help: str, **more: Any) -> None:
    """Add `--name`, which defaults to the variable NAME."""
    more["default"] = os.environ.get(name) or more.get("default")
    parser.add_argument(_flag(name), metavar=name, help=help, **more)


def switch(parser: Parser, name: str, help: str) -> None:
    """Add `--name`, which NAME=1 also turns on."""
    value = os.environ.get(name, "").lower()
    if value not in ("", "0", "no", "false", "off", "1", "yes", "true", "on"):
        raise Failure(f"{name}={value} is neither 0 nor 1")
    default = value in ("1", "yes", "true", "on")
    parser.add_argument(
        _flag(name), action="store_true", default=default, help=f"{help} ({name}=1)"
    )


def words(value: str | None) -> tuple[str, ...]:
    """A list that was typed with spaces or commas."""
    return tuple(re.findall(r"[^,\s]+", value or ""))


def parts(only: str | None, known: tuple[str, ...]) -> tuple[str, ...]:
    """The parts that ONLY names, each of which must be `known`."""
    if unknown := [part for part in words(only) if part not in known]:
        raise Failure(f"ONLY={unknown[0]} is not one of {', '.join(known)}")
    return words(only)


def path(value: str) -> Path:
    return Path(value).expanduser().resolve()


def add_common(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("common options (each is also a variable)")
    variable(group, "LINE", f"the pinned release and its series (default {DEFAULT_LINE})")
    variable(group, "PROFILE", "dev (default) or release")
    variable(group, "PYTORCH_SRC", "a checkout to use, or a URL or mirror to clone")
    variable(group, "EXTRA", "a folder of your own patches, applied after ours", type=path)
    variable(group, "SKIP", "patches of ours to leave out")
    variable(group, "BASE", "a commit of your fork, descended from the pin, to apply onto")
    variable(group, "JOBS", "compilers to run at once (default: from cores and memory)")
    variable(group, "PYTHON", "the interpreter that the wheel is for")
    switch(group, "OFFLINE", "use only what `fetch` cached")
    group.add_argument(
        "--series",
        type=path,
        metavar="DIR",
        help="a folder with base.toml and series, in place of LINE",
    )


def settings_from(arguments: argparse.Namespace) -> Settings:
    if arguments.profile not in (None, *PROFILES):
        raise Failure(
            f"there is no profile {arguments.profile}", f"The profiles are: {', '.join(PROFILES)}"
        )
    if arguments.jobs and not re.fullmatch(r"[1-9]\d*", arguments.jobs):
        raise Failure(f"JOBS={arguments.jobs} is not a positive number")
    python = (
        shutil.which(os.path.expanduser(arguments.python)) if arguments.python else sys.executable
    )
    if python is None:
        raise Failure(f"PYTHON={arguments.python} is not a program")
    root, workspace = find_project(Path.cwd())
    return Settings(
        root=root,
        workspace=workspace,
        line=arguments.line or DEFAULT_LINE,
        profile=arguments.profile or "dev",
        series=arguments.series,
        pytorch_src=arguments.pytorch_src and os.path.expanduser(arguments.pytorch_src),
        extra=arguments.extra,
        skip=words(arguments.skip),
        base=arguments.base,
        jobs=int(arguments.jobs) if arguments.jobs else None,
        python=Path(python).absolute(),
        offline=arguments.offline,
    )


def _flag(name: str) -> str:
    return "--" + name.lower().replace("_", "-")
