"""A project's lines, by the releases that they pin."""

from pathlib import Path

from packaging.version import Version

from torchpatch.errors import NOTHING_CHANGED, Failure
from torchpatch.project import Project
from torchpatch.series.pin import read_pin


def releases(project: Project) -> dict[Path, Version]:
    """Each line's folder and release, oldest first."""
    folders = map(project.line, project.lines())
    found = {folder: Version(read_pin(folder / "base.toml").version) for folder in folders}
    return dict(sorted(found.items(), key=lambda one: one[1]))


def nearest(project: Project, wanted: Version) -> Path:
    """Of two that are equally near, the newer, since fixes are written there first."""

    def distance(other: Version) -> tuple[int, int, bool, int]:
        major, minor = abs(other.major - wanted.major), abs(other.minor - wanted.minor)
        return major, minor, other < wanted, abs(other.micro - wanted.micro)

    if not (found := releases(project)):
        raise Failure(f"{project.root} has no line to start from")
    return min(found, key=lambda folder: distance(found[folder]))


def line_for(project: Project, release: str, holder: str) -> str:
    """The line that pins `release`, which `holder` has. One that is named after it comes first."""
    found = sorted(releases(project).items(), key=lambda one: one[0].name == release)
    pinned = {version: folder.name for folder, version in found}
    wanted = Version(release)
    if wanted in pinned:
        return pinned[wanted]
    below = sorted(version for version in pinned if version < wanted)[-1:]
    above = sorted(version for version in pinned if version > wanted)[:1]
    raise Failure(
        f"{holder} has PyTorch {release}, which has no line",
        NOTHING_CHANGED,
        f"The nearest lines: {', '.join(pinned[version] for version in below + above)}",
        f"Move to one of those releases, or make a line for this one: make line VERSION={release}",
    )
