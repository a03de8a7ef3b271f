"""Runs any commit's Python files on the official wheel's binaries, without making a wheel."""

import contextlib
import functools
import os
from collections.abc import Iterator, Set
from pathlib import Path, PurePosixPath

from torchpatch import files, git
from torchpatch.build.target import Target
from torchpatch.series.load import Series
from torchpatch.source import download, official
from torchpatch.testing import runtime
from torchpatch.testing.content import Content, hold
from torchpatch.testing.tasks import Runtime, Torch
from torchpatch.tree import mirror


def overlay(target: Target, series: Series, content: Content, commit: str, name: str) -> Torch:
    """`content` is a WheelChain's, or a checkout's."""
    wheel = official.obtain(target.cache, series.pin, target.python)
    binaries = download.checksum(target.cache, wheel)
    key = files.digest(binaries, runtime.key(target, series, wheel), content.code_key(commit))
    opened = functools.partial(_overlaid, target, series, wheel, content, commit)
    return Torch(key, series.pin.version, binaries, name, opened)


@contextlib.contextmanager
def _overlaid(
    target: Target, series: Series, wheel: Path, content: Content, commit: str
) -> Iterator[Runtime]:
    """A release has one such folder, in which only the files that differ are written."""
    folder = target.cache.official(series.pin.version) / "overlay"
    with official.opened(wheel) as archive:
        members = {name for name in archive.namelist() if name.startswith(official.PACKAGES)}
        version = archive.read(official.VERSION_FILE)
    entries = {
        path: entry
        for path, entry in content.entries(commit).items()
        if official.is_source(path) and not path.startswith("torch/csrc/")
    }
    built = members - {path for path in content.base_files if official.is_source(path)}
    environment = runtime.line_environment(target, series)
    with runtime.installed(target, series, environment, wheel) as python:
        _link(folder, _fewest_links(built, entries.keys()), runtime.site_packages(python))
        hold(folder, content.repo, entries)
        files.write(folder / official.VERSION_FILE, version)
        yield Runtime(python, {"PYTHONPATH": str(folder)})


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
