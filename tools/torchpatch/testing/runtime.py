"""Environments in which a wheel of PyTorch is really installed, with what its tests need."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from torchpatch import environments, files, log
from torchpatch.series.load import Series
from torchpatch.settings import Settings
from torchpatch.source import download, official


def line_environment(settings: Settings, series: Series) -> Path:
    """The one environment for a line's official wheel and the wheels that are made from it."""
    return settings.cache.official(series.pin.version) / "environment"


def dependencies(settings: Settings, folder: Path, wheel: Path) -> Path:
    """Put all that `wheel` and the tests need into `folder`, and return its interpreter."""
    pinned = [environments.pins("patch-tests")]
    return environments.ensure(
        settings.cache, folder, settings.python, pinned, official.requirements(wheel)
    )


@contextlib.contextmanager
def installed(
    settings: Settings,
    folder: Path,
    wheel: Path,
    *,
    origin: Path | None = None,
    afresh: bool = False,
) -> Iterator[Path]:
    """Yield the interpreter of `folder`, which has `wheel` for as long as the block lasts.

    `origin` is the official wheel that `wheel` was made from. A wheel that was installed with
    an origin is good enough for whoever asks for that origin, and so wants only its binaries.
    With `afresh`, nothing is kept of an environment that held another wheel.
    """
    with settings.cache.locked(folder):
        stamp = folder / "torchpatch-wheel.json"
        wanted = download.checksum(settings.cache, wheel)
        if afresh and files.read_json(stamp).get("wheel") != wanted:
            files.remove(folder)
        python = dependencies(settings, folder, wheel)
        if wanted not in files.read_json(stamp).values():
            log.info(f"Installing {wheel.name}")
            files.remove(stamp)
            # uv's own cache would keep gigabytes of every wheel that was ever tested.
            unpacked = folder / "unpacked"
            options = ("--no-deps", "--reinstall", "--cache-dir", unpacked)
            environments.install(settings.cache, python, *options, wheel)
            files.remove(unpacked)
            source = origin and download.checksum(settings.cache, origin)
            files.write_json(stamp, {"wheel": wanted, "origin": source})
        yield python


@contextlib.contextmanager
def installed_for_line(
    settings: Settings, series: Series, wheel: Path, origin: Path | None = None
) -> Iterator[Path]:
    """`installed` in the line's environment."""
    with installed(settings, line_environment(settings, series), wheel, origin=origin) as python:
        yield python


def site_packages(python: Path) -> Path:
    return next(python.parents[1].glob("lib/*/site-packages"))


def fetch(settings: Settings, series: Series) -> None:
    """Cache what `wheel`, `test` and `verify` need for this line."""
    dependencies(
        settings,
        line_environment(settings, series),
        official.obtain(settings.cache, series.pin, settings.python),
    )
