"""Where the project's own files are."""

import re
from dataclasses import dataclass
from pathlib import Path

DEFAULT_LINE = "2.6.0"
PROFILES = ("dev", "release")
PACKAGE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Project:
    root: Path
    """Holds patches/ and test/: a clone of the project, or the installed package's copy."""
    workspace: Path
    """Receives pytorch/, dist/ and reports/."""

    def line(self, name: str) -> Path:
        return self.root / "patches" / name

    def lines(self) -> list[str]:
        """Their names, with 2.6.0 before 2.11.0."""
        names = sorted(path.parent.name for path in self.root.glob("patches/*/base.toml"))
        return sorted(names, key=lambda name: list(map(int, re.findall(r"\d+", name))))

    def checkout(self, name: str) -> Path:
        return (self.workspace / "pytorch" / name).resolve()

    @property
    def dist(self) -> Path:
        return self.workspace / "dist"


def find_project(cwd: Path) -> Project:
    """The project that a command typed in `cwd` works on."""
    shipped = PACKAGE / "shipped"
    if not shipped.is_dir():
        return Project(PACKAGE.parents[1], PACKAGE.parents[1])
    if (cwd / "tools" / "torchpatch").is_dir() and (cwd / "patches").is_dir():
        return Project(cwd, cwd)
    return Project(shipped, cwd)
