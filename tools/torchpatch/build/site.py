"""Where one line and profile is compiled."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from torchpatch import environments
from torchpatch.build import gpu, toolchain
from torchpatch.build.target import Target
from torchpatch.series.load import Series


@dataclass(frozen=True)
class Site:
    folder: Path
    from_archive: bool
    tools: toolchain.Toolchain | None = None
    """None where the host's compiler is used."""
    back_end: str = "setuptools"
    """Also the name of its file of requirements."""

    @property
    def source(self) -> Path:
        """The mirror of the checkout."""
        return self.folder / "src"

    @property
    def build(self) -> Path:
        return self.source / "build"

    @property
    def cmake_cache(self) -> Path:
        return self.build / "CMakeCache.txt"

    @property
    def package(self) -> Path:
        """What the wheel holds besides the files that the build installed."""
        return self.folder / "package"

    @property
    def importable(self) -> Path:
        """After a build, torch can be imported from here."""
        return self.source if self.back_end == "setuptools" else self.folder / "unpacked"

    @property
    def python(self) -> Path:
        return self.folder / "env/bin/python"

    @property
    def log(self) -> Path:
        return self.folder / "build.log"

    def portable(self, data: bytes) -> bytes:
        """`data` without the paths that depend on the machine or on the kind of source."""
        for folder in (self.folder, self.folder.parents[1]):
            data = data.replace(os.fsencode(folder), b"")
        return data


def site_for(target: Target, series: Series, *, from_archive: bool) -> Site:
    for_gpu = gpu.wanted(target, from_archive=from_archive)
    pinned = toolchain.is_pinned(target.toolchain) and not for_gpu
    words = [series.line, target.profile]
    words += [] if from_archive else ["git"]
    words += [] if pinned else ["system"]
    version = environments.python_version(target.python)
    if version != sys.version_info[:2]:
        words.append(f"py{version[0]}{version[1]}")
    return Site(
        target.cache.build("-".join(words)),
        from_archive,
        toolchain.locate(target.cache, target.python) if pinned else None,
        "setuptools" if Version(series.pin.version).release < (2, 14) else "scikit-build-core",
    )
