"""Puts the Python-only patches into an environment's torch, and takes them out."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.cache import Cache
from torchpatch.errors import NOTHING_CHANGED, Failure
from torchpatch.series.load import Series
from torchpatch.source import official
from torchpatch.wheels import repack, swap, variant
from torchpatch.wheels.chain import chain_on
from torchpatch.wheels.installed import Installed
from torchpatch.wheels.manifest import MANIFEST
from torchpatch.wheels.wheelzip import read_record, record_row


def install(cache: Cache, series: Series, torch: Installed) -> None:
    """The version stays as it is, so that pip and uv see no reason to replace the package."""
    if torch.release != series.pin.version:
        raise Failure(
            f"{torch.site} has PyTorch {torch.release}, but this line pins {series.pin.version}",
            f"{NOTHING_CHANGED} Without LINE, the environment's own is chosen.",
        )
    with _held(torch), files.scratch() as folder:
        swapped = swap.official_files(torch)
        sources = _checked_sources(cache, series, torch, swapped)
        touched = {path for patch in series.patches if patch.python_only for path in patch.paths}
        contents = ((name, git.FILE, sources[name]) for name in sorted(touched & sources.keys()))
        chain = chain_on(folder / "chain.git", series, torch.site, contents)
        changes = chain.changes()
        changes[MANIFEST] = repack.describe(series, chain, str(torch.version)).to_json()
        for name in changes.keys() - sources.keys() - swapped.keys():
            if os.path.lexists(torch.site / name):
                raise Failure(f"{torch.site / name} is in the way of a new file", NOTHING_CHANGED)
        already = swap.is_in_place(torch, changes)
        if not already:
            swap.take_out(torch)
            swap.put_in(torch, changes)
    patches = log.count(len(chain.patches), "patch")
    log.info(
        f"PyTorch {torch.version} in {torch.site} {'already' if already else 'now'} has {patches}"
    )
    repack.report_left_out(chain)


def uninstall(torch: Installed) -> None:
    with _held(torch):
        undone = swap.take_out(torch)
    log.info(
        f"PyTorch {torch.version} in {torch.site} has the official files again"
        if undone
        else f"`make install` has put nothing into {torch.site}"
    )


@contextlib.contextmanager
def _held(torch: Installed) -> Iterator[None]:
    if "torchpatch" in (torch.version.local or ""):
        raise Failure(
            f"PyTorch {torch.version} in {torch.site} comes from a patched wheel",
            f"{NOTHING_CHANGED} Install the official torch=={torch.release} in its place.",
        )
    if not os.access(torch.dist_info, os.W_OK):
        raise Failure(f"you cannot write to {torch.site}", "Use an environment of your own.")
    with files.taking_turns(torch.dist_info / ".torchpatch.lock"):
        yield


def _checked_sources(
    cache: Cache, series: Series, torch: Installed, swapped: Mapping[str, Path | None]
) -> dict[str, bytes]:
    """The official Python files, as the environment has them or has set them aside."""

    def read(name: str) -> bytes | None:
        path = swapped.get(name, torch.site / name)
        return path.read_bytes() if path and path.is_file() else None

    recorded = read_record(read(torch.record) or b"")
    found = {name: read(name) for name in recorded if official.is_source(name)}
    edited = [
        f"{name} ({'missing' if data is None else 'changed'})"
        for name, data in found.items()
        if data is None or recorded[name][:1] != record_row(data)[:1]
    ]
    if edited:
        raise Failure(
            f"the torch in {torch.site} has been edited",
            *log.first(edited),
            f"{NOTHING_CHANGED} Reinstall torch, and give your own changes as patches in EXTRA.",
        )
    sources = {name: data for name, data in found.items() if data is not None}
    if variant.hash_sources(sources.items()) != variant.pinned_sources(cache, series.pin):
        raise Failure(
            f"the torch in {torch.site} does not have the Python files"
            f" of the official {series.pin.version}",
            f"{NOTHING_CHANGED} `make wheel WHEEL=path` names the files in which a wheel differs.",
        )
    return sources
