"""Runs any commit's Python files on the official wheel's binaries, without making a wheel."""

import contextlib
import os
from collections.abc import Iterator, Set
from pathlib import Path, PurePosixPath

from torchpatch import files, git
from torchpatch.series.load import Series
from torchpatch.settings import Settings
from torchpatch.source import official
from torchpatch.source.base import find_base
from torchpatch.testing import runtime
from torchpatch.tree import mirror
from torchpatch.wheels.chain import WheelChain, wheel_chain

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
    wheel = official.obtain(settings.cache, series.pin, settings.python)
    folder = settings.cache.official(series.pin.version) / "overlay"
    with runtime.installed_for_line(settings, series, wheel) as python:
        tree = git.list_tree(repo, commit)
        base = find_base(repo, series.pin)
        from_source = tree.keys() | (git.list_tree(repo, base.commit) if base else {}).keys()
        with official.opened(wheel) as archive:
            members = {name for name in archive.namelist() if name.startswith(official.PACKAGES)}
            version = archive.read(official.VERSION_FILE)
        entries = {
            path: entry
            for path, entry in tree.items()
            if entry.mode != git.SUBMODULE
            and not path.startswith(_NOT_NEEDED)
            and (official.is_source(path) or not path.startswith(official.PACKAGES))
        }
        built = {name for name in members if not (official.is_source(name) and name in from_source)}
        links = _fewest_links(built, entries.keys())
        _link(folder, links, runtime.site_packages(python))
        contents = mirror.Contents(entries, {"": repo})
        for path in mirror.sync(contents, folder, folder / ".files.json"):
            _forget_bytecode(folder, folder / path)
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


def _link(folder: Path, links: Set[str], site: Path) -> None:
    """Start `folder` afresh unless it has just these links into `site`."""
    record, wanted = folder / ".links.json", {path: str(site / path) for path in links}
    if files.read_json(record) != wanted:
        files.remove(record)
        files.remove(folder)
        for path, target in wanted.items():
            mirror.put(folder / path, git.SYMLINK, os.fsencode(target))
        files.write_json(record, wanted)


def _forget_bytecode(folder: Path, file: Path) -> None:
    """Python trusts bytecode whose source has the same size and was written in the same second."""
    cache = file.with_name("__pycache__")
    if file.suffix == ".py" and cache.is_dir():
        for compiled in cache.glob(f"{file.stem}.*"):
            compiled.unlink()
            # A folder that a patch has emptied would still import, as a namespace package.
            files.prune_empty_parents(compiled, folder)
