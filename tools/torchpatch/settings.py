"""All that the user asked for at once, for the steps that do not yet take only what they need."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from torchpatch.build.target import Target
from torchpatch.cache import Cache, default_cache
from torchpatch.project import DEFAULT_LINE, Project
from torchpatch.series.load import Selection
from torchpatch.source.base import Source


@dataclass(frozen=True)
class Settings:
    root: Path
    workspace: Path
    line: str = DEFAULT_LINE
    profile: str = "dev"
    series: Path | None = None
    pytorch_src: str | None = None
    extra: Path | None = None
    skip: tuple[str, ...] = ()
    base: str | None = None
    jobs: int | None = None
    python: Path = Path(sys.executable)
    cache: Cache = field(default_factory=lambda: Cache(default_cache()))

    @property
    def project(self) -> Project:
        return Project(self.root, self.workspace)

    @property
    def selection(self) -> Selection:
        return Selection(self.series or self.project.line(self.line), self.extra, self.skip)

    @property
    def target(self) -> Target:
        return Target(self.cache, self.python, self.profile, self.jobs)

    @property
    def source(self) -> Source:
        checkout = self.project.checkout(self.selection.folder.name)
        return Source(self.cache, checkout, self.pytorch_src, self.base)
