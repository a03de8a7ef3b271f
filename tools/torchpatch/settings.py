"""What the user asked for, and where things live."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

DEFAULT_LINE = "2.6.0"
PROFILES = ("dev", "release")
PACKAGE = Path(__file__).resolve().parent


def default_cache() -> Path:
    chosen = os.environ.get("TORCHPATCH_CACHE")
    return (
        Path(chosen).expanduser().resolve()
        if chosen
        else platformdirs.user_cache_path("torchpatch").resolve()
    )


@dataclass(frozen=True)
class Settings:
    root: Path
    """Holds patches/ and test/: a clone of the project, or the installed package's copy."""
    workspace: Path
    """Receives pytorch/ and dist/."""
    line: str = DEFAULT_LINE
    profile: str = "dev"
    series: Path | None = None
    pytorch_src: str | None = None
    extra: Path | None = None
    skip: tuple[str, ...] = ()
    base: str | None = None
    jobs: int | None = None
    python: Path = Path(sys.executable)
    offline: bool = False
    cache: Path = field(default_factory=default_cache)

    @property
    def series_folder(self) -> Path:
        return self.series or self.root / "patches" / self.line

    @property
    def dist(self) -> Path:
        return self.workspace / "dist"

    @property
    def downloads(self) -> Path:
        return self.cache / "downloads"


def find_project(cwd: Path) -> tuple[Path, Path]:
    """Return the root and the workspace for a command typed in `cwd`."""
    shipped = PACKAGE / "shipped"
    if not shipped.is_dir():
        clone = PACKAGE.parents[1]
        return clone, clone
    if (cwd / "tools" / "torchpatch").is_dir() and (cwd / "patches").is_dir():
        return cwd, cwd
    return shipped, cwd
