"""Runs any commit's Python files on the official wheel's binaries, without making a wheel."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Set
from pathlib import Path, PurePosixPath

from torchpatch import files, git
from torchpatch.build import runtime
from torchpatch.build.wheelchain import WheelChain, line_folder, wheel_chain
from torchpatch.series.load import Series
from torchpatch.settings import Settings
from torchpatch.source import official
from torchpatch.source.base import find_base

__all__ = ["WheelChain", "overlaid", "wheel_chain"]

_NOT_NEEDED = ("third_party/", "torch/csrc/")


@contextlib.contextmanager
def overlaid(
    settings: Settings, series: Series, repo: Path, commit: str
) -> Iterator[tuple[Path, Path]]:
    """Yield an interpreter, and a folder that holds `commit` and goes on its PYTHONPATH.

    `repo` is a WheelChain's, or a checkout of the whole source. A line has one such folder,
    locked while the block lasts, and only the files that differ are written.
    """
    wheel = official.obtain(settings, series.pin)
    folder = line_folder(settings, series) / "overlay"
    environment = runtime.line_environment(settings, series)
    with runtime.installed(settings, environment, wheel) as python:
        tree = git.list_tree(repo, commit)
        base = find_base(repo, series.pin)
        from_source = tree.keys() | (git.list_tree(repo, base.commit) if base else {}).keys()
        with official.opened(wheel) as archive:
            members = {name for name in archive.namelist() if name.startswith(official.PACKAGES)}
            version = archive.read(official.VERSION_FILE)
        wanted = {
            path: f"{entry.mode} {entry.oid}"
            for path, entry in tree.items()
            if entry.mode != git.SUBMODULE
            and not path.startswith(_NOT_NEEDED)
            and (official.is_source(path) or not path.startswith(official.PACKAGES))
        }
        built = {name for name in members if not (official.is_source(name) and name in from_source)}
        site = runtime.site_packages(python)
        wanted |= {path: f"link {site / path}" for path in _fewest_links(built, wanted.keys())}
        _sync(repo, folder, wanted)
        files.write(folder / official.VERSION_FILE, version)
        yield python, folder


def _fewest_links(built: Set[str], real: Set[str]) -> set[str]:
    """Each built file, or the highest folder above it that holds no file of the commit.

    Libraries find each other, and NVIDIA's, from the real place of a linked folder.
    """
    folders = {path.rpartition("/")[0] for path in real}
    taken = {str(up) for folder in folders for up in PurePosixPath(folder, "file").parents}
    links = set()
    for name in built:
        if name != official.VERSION_FILE and not name.endswith(("/", ".pyc")):
            steps = name.split("/")
            above = ("/".join(steps[:depth]) for depth in range(1, len(steps) + 1))
            links.add(next((path for path in above if path not in taken), name))
    return links - real


def _sync(repo: Path, folder: Path, wanted: Mapping[str, str]) -> None:
    """Make each path a blob (`MODE OID`) or a link (`link TARGET`), and remove the rest."""
    record = folder.with_suffix(".json")
    held = files.read_json(record) if folder.is_dir() else {}
    if not held:
        files.remove(folder)
    changed = sorted(path for path in {*held, *wanted} if held.get(path) != wanted.get(path))
    if not changed:
        return
    files.remove(record)  # A run that is killed from here on leaves a folder to start afresh.
    for path in changed:
        if path in held:
            file = folder / path
            file.unlink(missing_ok=True)
            # Python trusts bytecode whose source has the same size and the same second.
            for compiled in file.parent.glob(f"__pycache__/{file.stem}.*"):
                compiled.unlink()
    added = [(folder / path, *wanted[path].split(" ", 1)) for path in changed if path in wanted]
    oids = [value for _, kind, value in added if kind != "link"]
    with contextlib.closing(git.read_blobs(repo, oids)) as blobs:  # type: ignore[type-var]
        for file, kind, value in added:
            file.parent.mkdir(parents=True, exist_ok=True)
            files.remove(file)
            if kind in ("link", git.SYMLINK):
                file.symlink_to(value if kind == "link" else os.fsdecode(next(blobs)))
            else:
                file.write_bytes(next(blobs))
                file.chmod(0o755 if kind == git.EXECUTABLE else 0o644)
    for path in changed:
        if path not in wanted:
            # An emptied folder would still import, as a namespace package.
            with contextlib.suppress(OSError):
                (folder / path).with_name("__pycache__").rmdir()
            files.prune_empty_parents(folder / path, folder)
    files.write_json(record, dict(wanted))
