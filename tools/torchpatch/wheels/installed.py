"""Finds the torch of an environment, as pip or uv left it, without importing it."""

import importlib.metadata
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from torchpatch import environments, process
from torchpatch.errors import Failure

_FIND = "import importlib.util as u; s = u.find_spec('torch'); print(s and s.origin or '')"


@dataclass(frozen=True)
class Installed:
    dist_info: Path
    version: Version

    @property
    def site(self) -> Path:
        return self.dist_info.parent

    @property
    def release(self) -> str:
        return self.version.public

    @property
    def record(self) -> str:
        """RECORD's path from `site`."""
        return f"{self.dist_info.name}/RECORD"


def site_of(python: Path) -> Path | None:
    """The folder from which `python` imports torch, whatever the current folder holds."""
    origin = process.output(
        [python, "-c", _FIND], cwd=Path("/"), env=environments.clean_variables()
    )
    return Path(origin).parents[1] if origin else None


def find(python: Path) -> Installed | None:
    site = site_of(python)
    if site is None:
        return None
    records = list(site.glob("torch-*.dist-info/RECORD"))
    if len(records) != 1:
        raise Failure(
            f"the torch in {site} is not one wheel that pip or uv installed",
            "Reinstall it: pip install --force-reinstall --no-deps torch==RELEASE",
        )
    folder = records[0].parent
    try:
        return Installed(folder, Version(importlib.metadata.PathDistribution(folder).version or ""))
    except InvalidVersion:
        raise Failure(f"{folder} has no valid version in its METADATA") from None
