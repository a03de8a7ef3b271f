"""Where one line and profile is compiled."""

import sys
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments
from torchpatch.build.target import Target
from torchpatch.series.load import Series


@dataclass(frozen=True)
class Site:
    folder: Path
    from_archive: bool

    @property
    def source(self) -> Path:
        """The mirror of the checkout. After a build, torch can be imported from here."""
        return self.folder / "src"

    @property
    def build(self) -> Path:
        return self.source / "build"

    @property
    def python(self) -> Path:
        return self.folder / "env/bin/python"

    @property
    def prefix(self) -> Path:
        """Holds the libraries that an archive's build takes ready-made."""
        return self.source / "third_party/prefix/usr"

    @property
    def log(self) -> Path:
        return self.folder / "build.log"

    @property
    def lock(self) -> Path:
        return self.folder.with_name(self.folder.name + ".lock")


def site_for(target: Target, series: Series, *, from_archive: bool) -> Site:
    words = [series.line, target.profile, *([] if from_archive else ["git"])]
    version = environments.python_version(target.python)
    if version != sys.version_info[:2]:
        words.append(f"py{version[0]}{version[1]}")
    return Site(target.cache.build("-".join(words)), from_archive)
