"""What the user asked for: each option's value, and the values that the steps take."""

import functools
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from torchpatch import log
from torchpatch.cache import Cache, default_cache
from torchpatch.cli import options
from torchpatch.cli.options import Option
from torchpatch.errors import Failure
from torchpatch.project import DEFAULT_LINE, Project
from torchpatch.series.lines import line_for
from torchpatch.series.load import Selection
from torchpatch.source.base import Source
from torchpatch.wheels import installed, variant

T = TypeVar("T")


class Request:
    """An option is read when it is asked for, so a stray variable troubles only its own users."""

    def __init__(self, project: Project, typed: Mapping[str, str], rest: Sequence[str]) -> None:
        self.project = project
        self.rest = rest
        """The words after `--`."""
        self._typed = typed
        self._mentioned: set[str] = set()

    def __getitem__(self, option: Option[T]) -> T:
        name = option.name
        text = self._typed.get(name)
        if text is None and not option.positional and (exported := os.environ.get(name)):
            if name not in self._mentioned:
                self._mentioned.add(name)
                log.info(
                    f"{name} in the environment is ignored: it counts on the command line alone"
                    if option.typed_only
                    else f"{name}={exported} comes from the environment"
                )
            text = None if option.typed_only else exported
        try:
            return option.parse(text) if text else option.default
        except ValueError as error:
            where = "" if name in self._typed else ", from the environment,"
            raise Failure(f"{name}={text}{where} {error}") from None

    @functools.cached_property
    def cache(self) -> Cache:
        return Cache(default_cache(), offline=self[options.OFFLINE])

    @functools.cached_property
    def selection(self) -> Selection:
        return self.selection_of(self[options.LINE] or DEFAULT_LINE)

    def selection_for(self, wheel: Path | None) -> Selection:
        """`selection`, but with no LINE, the line of `wheel` or of the torch that PYTHON has."""
        if self[options.LINE] or self[options.SERIES]:
            return self.selection
        if wheel:
            return self.selection_of(line_for(self.project, variant.release_of(wheel), wheel.name))
        if (python := self[options.PYTHON]) and (torch := installed.find(python)):
            return self.selection_of(line_for(self.project, torch.release, str(python)))
        return self.selection

    def selection_of(self, line: str) -> Selection:
        """The patches of `line`, or of SERIES, with EXTRA and SKIP."""
        folder = self[options.SERIES]
        if folder and not folder.is_dir():
            raise Failure(f"the series folder {folder} does not exist")
        if not folder and not self.project.line(line).is_dir():
            known = ", ".join(self.project.lines())
            raise Failure(f"there is no line {line}", f"LINE is one of: {known}")
        return Selection(folder or self.project.line(line), self[options.EXTRA], self[options.SKIP])

    @functools.cached_property
    def source(self) -> Source:
        return Source(
            self.cache,
            self.project.checkout(self.selection.folder.name),
            self[options.PYTORCH_SRC],
            self[options.BASE],
            self[options.DEBIAN_MIRROR],
        )

    @property
    def python(self) -> Path:
        return self[options.PYTHON] or Path(sys.executable)

    def close(self) -> None:
        if "cache" in vars(self):
            self.cache.close()
