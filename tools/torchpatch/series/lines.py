"""Finds the line for a release."""

from packaging.version import Version

from torchpatch.errors import Failure
from torchpatch.project import Project
from torchpatch.series.pin import read_pin


def line_for(project: Project, release: str, holder: str) -> str:
    """The line that pins `release`, which `holder` has. One that is named after it comes first."""
    names = sorted(project.lines(), key=lambda name: name == release)
    pinned = {Version(read_pin(project.line(name) / "base.toml").version): name for name in names}
    wanted = Version(release)
    if wanted in pinned:
        return pinned[wanted]
    below = sorted(version for version in pinned if version < wanted)[-1:]
    above = sorted(version for version in pinned if version > wanted)[:1]
    raise Failure(
        f"{holder} has PyTorch {release}, which has no line",
        "Nothing was changed.",
        f"The nearest lines: {', '.join(pinned[version] for version in below + above)}",
        f"Move to one of those releases, or make a line for this one: make line VERSION={release}",
    )
