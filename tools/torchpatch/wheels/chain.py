"""The Python-only patches as commits on the files of an official wheel."""

import dataclasses
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.git.patches import created_paths, excluding
from torchpatch.series.load import Series, dependents, find_patch
from torchpatch.series.patch import Patch, needs_no_compiler
from torchpatch.source import download, official
from torchpatch.source.base import find_base, synthesize_base
from torchpatch.tree.chain import Conflict, Link, build_chain


@dataclass(frozen=True)
class WheelChain:
    wheel: Path
    """The official wheel, or the folder in which it is installed."""
    repo: Path
    base: str
    """The commit of the wheel's own files."""
    patches: tuple[Patch, ...]
    links: tuple[Link, ...]
    """One for each of `patches`."""
    left_out: tuple[Patch, ...]
    """Those that need a compiler."""

    @property
    def commits(self) -> tuple[str, ...]:
        return (self.base, *(link.commit for link in self.links))

    @property
    def head(self) -> str:
        return self.commits[-1]

    def changes(self) -> dict[str, bytes | None]:
        """What each installed file that the patches touch becomes; None if it goes."""
        differences = git.differences(self.repo, self.base, self.head)
        changes: dict[str, bytes | None] = dict.fromkeys(filter(is_installed, differences))
        written = {name: new for name in changes if (new := differences[name][1])}
        if links := [name for name, entry in written.items() if entry.mode == git.SYMLINK]:
            raise Failure(f"a wheel cannot hold the symbolic link {links[0]}", "Make it a file.")
        blobs = git.read_blobs(self.repo, [entry.oid for entry in written.values()])
        return changes | dict(zip(written, blobs, strict=True))


def wheel_chain(cache: Cache, series: Series, wheel: Path) -> WheelChain:
    """Apply the series' Python-only patches to `wheel`, an official one."""
    name = files.digest(download.checksum(cache, wheel), series.pin.commit)[:12]
    repo = cache.official(series.pin.version) / f"{name}.git"
    with cache.locked(repo):
        return chain_on(repo, series, wheel, official.source_files(wheel))


def chain_on(
    repo: Path, series: Series, wheel: Path, sources: Iterable[tuple[str, str, bytes]]
) -> WheelChain:
    """The same in the bare repository `repo`, which is made from `sources` if it is not there."""
    kept, left_out = split_series(series)
    if not repo.is_dir():
        with git.creating(repo, bare=True) as partial:
            synthesize_base(partial, series.pin, "wheel", sources)
    base = find_base(repo, series.pin)
    if base is None:
        raise Failure(f"{repo} is damaged", "Delete it and run this again.")
    record = repo / "links.json"
    known = [Link(*link) for link in files.read_json(record).get("links", [])]
    trimmed = list(_within_wheel(kept, set(git.list_tree(repo, base.commit))))
    try:
        links = build_chain(repo, base.commit, trimmed, known)
    except Conflict as error:
        error.advice += _conflict_advice(error.patch, left_out)
        raise
    files.write_json(record, {"links": [dataclasses.astuple(link) for link in links]})
    return WheelChain(wheel, repo, base.commit, kept, tuple(links), left_out)


def require_extra_whole(series: Series) -> None:
    """Ours that need a compiler are left out with a word. The user's own must not be."""
    if theirs := [patch for patch in series.patches if patch.extra and not patch.python_only]:
        compiled = sorted(path for path in theirs[0].paths if not needs_no_compiler(path))
        why = f"changes {compiled[0]}" if compiled else "says Needs-Build"
        raise Failure(
            f"{theirs[0].name} {why}, so the official wheel cannot take it",
            "To compile it: make build",
            f"To do without it: {_skipping(series, [patch.name for patch in theirs])}",
        )


def _skipping(series: Series, names: Sequence[str]) -> str:
    return "SKIP=" + shlex.quote(",".join([*(patch.name for patch in series.skipped), *names]))


def split_series(series: Series) -> tuple[tuple[Patch, ...], tuple[Patch, ...]]:
    """The patches that a wheel can take, and those that need a compiler."""
    kept = tuple(patch for patch in series.patches if patch.python_only)
    left_out = tuple(patch for patch in series.patches if not patch.python_only)
    absent = {patch.name for patch in left_out}
    if stranded := dependents(kept, absent):
        needed = min(absent.intersection(find_patch(stranded[0], kept).trailers.depends))
        raise Failure(
            f"{stranded[0]} depends on {needed}, which needs a compiler and is left out",
            "To have both: make build",
            f"To do without them: {_skipping(series, stranded)}",
        )
    return kept, left_out


def _within_wheel(patches: Sequence[Patch], present: set[str]) -> Iterator[Patch]:
    """Each patch without its changes to upstream's tests and documents, which wheels lack."""
    for patch in patches:
        outside = {path for path in patch.paths - present if not is_installed(path)}
        absent = outside - created_paths(patch.diff, patch.listed.options) if outside else outside
        present |= (patch.paths - absent) | patch.test_files.keys()
        excluded = map(excluding, sorted(absent))
        listed = dataclasses.replace(patch.listed, options=(*patch.listed.options, *excluded))
        yield dataclasses.replace(patch, listed=listed) if absent else patch


def is_installed(path: str) -> bool:
    """Whether a file that a Python-only patch changes belongs in the wheel."""
    return path.startswith(official.PACKAGES) and not path.endswith((".md", ".rst"))


def _conflict_advice(patch: Patch, left_out: Sequence[Patch]) -> tuple[str, ...]:
    advice = ["Nothing was written."]
    if near := [other.name for other in left_out if other.paths & patch.paths]:
        needs = f"{log.count(len(near), 'patch')} that only `make build` can take"
        advice.append(f"It shares files with {needs}: {' '.join(near)}")
    return (*advice, f"To leave it out: SKIP={patch.name}", "To resolve it by hand: make rebase")
