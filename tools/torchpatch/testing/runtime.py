"""Environments in which a wheel of PyTorch is really installed, with what its tests need."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchpatch import environments, files, log
from torchpatch.build import toolchain
from torchpatch.build.target import Target
from torchpatch.series.load import Series
from torchpatch.source import download, official

PINS = "requirements.txt"
"""In a line's folder: what its official wheels depend on, with hashes."""
_TORCH_NEEDS = ("filelock", "fsspec", "jinja2", "networkx", "sympy", "typing-extensions")


def line_environment(target: Target, series: Series) -> Path:
    """The one environment for a line's official wheel and the wheels that are made from it."""
    return target.cache.official(series.pin.version) / "environment"


def pinned(target: Target, series: Series, wheel: Path) -> tuple[list[Path], list[str]]:
    """The packages for `wheel` and the tests: files of pins, and what is left to resolve."""
    tests, line = environments.pins("patch-tests"), _line_pins(series)
    if line and download.checksum(target.cache, wheel) in series.pin.wheels.values():
        return [tests, line], []
    ours = _constraint(target, series) if "torchpatch" in wheel.name else []
    return [tests], [*ours, *official.requirements(wheel)]


def without_torch(target: Target, series: Series) -> Path:
    """An interpreter for a PyTorch that is imported from where it was compiled."""
    wanted = [*_constraint(target, series), *_TORCH_NEEDS]
    return _environment(target, f"runtime-{series.line}", "patch-tests", wanted)


def extras(target: Target, name: str) -> Path:
    """A folder to import `pins(name)` from, which is kept from the patches' own tests."""
    return site_packages(_environment(target, name, name, []))


def _environment(target: Target, name: str, pins: str, more: Sequence[str]) -> Path:
    major, minor = environments.python_version(target.python)
    folder = target.cache.environment(f"{name}-py{major}{minor}")
    return environments.ensure(target.cache, folder, target.python, [environments.pins(pins)], more)


def _line_pins(series: Series) -> Path | None:
    path = series.folder / PINS
    return path if path.is_file() and _heading(series) in path.read_bytes().splitlines() else None


def _constraint(target: Target, series: Series) -> list[str]:
    """Options that hold uv to the line's releases and hashes, without the GPU's libraries."""
    if not (path := _line_pins(series)):
        return []
    copy = target.cache.official(series.pin.version) / f"pins-{files.sha256(path)[:12]}.txt"
    files.write(copy, path.read_bytes())
    return ["--constraint", copy.as_uri()]


def key(target: Target, series: Series, wheel: Path) -> str:
    pins, free = pinned(target, series, wheel)
    return files.digest(*map(files.sha256, pins), *free)


def dependencies(target: Target, series: Series, folder: Path, wheel: Path) -> Path:
    """Put all that `wheel` and the tests need into `folder`, and return its interpreter."""
    return environments.ensure(target.cache, folder, target.python, *pinned(target, series, wheel))


def pin_dependencies(target: Target, series: Series) -> None:
    """Write the line's requirements.txt. What the tests need too keeps the tests' release."""
    wanted = official.requirements(official.obtain(target.cache, series.pin, target.python))
    with files.scratch() as folder:
        tests, result = folder / "tests.txt", folder / PINS
        tests.write_bytes(environments.pins("patch-tests").read_bytes())
        environments.run_uv(
            target.cache, "pip", "compile", "--universal", "--python-version=3.11",
            "--generate-hashes", "--no-header", "--no-annotate", "-c", tests, "-o", result, "-",
            stdin="\n".join(wanted).encode(),
        )  # fmt: skip
        files.write(series.folder / PINS, _heading(series) + b"\n" + result.read_bytes())


def _heading(series: Series) -> bytes:
    return f"# What the official wheels of PyTorch {series.pin.version} depend on.".encode()


@contextlib.contextmanager
def installed(
    target: Target, series: Series, folder: Path, wheel: Path, origin: Path | None = None
) -> Iterator[Path]:
    """Yield the interpreter of `folder`, which has `wheel` for as long as the block lasts.

    `origin` is the official wheel that `wheel` was made from. A wheel that was installed with
    an origin is good enough for whoever asks for that origin, and so wants only its binaries.
    """
    cache, origin = target.cache, origin or wheel
    with cache.locked(folder):
        python = dependencies(target, series, folder, origin)
        stamp, wanted = folder / "torchpatch-wheel.json", download.checksum(cache, wheel)
        if wanted not in files.read_json(stamp).values():
            log.info(f"Installing {wheel.name}")
            files.remove(stamp)
            # uv's own cache would keep gigabytes of every wheel that was ever tested.
            unpacked = folder / "unpacked"
            options = ("--no-deps", "--reinstall", "--cache-dir", unpacked)
            environments.install(cache, python, *options, wheel)
            files.remove(unpacked)
            files.write_json(stamp, {"wheel": wanted, "origin": download.checksum(cache, origin)})
        yield python


def site_packages(python: Path) -> Path:
    return next(python.parents[1].glob("lib/*/site-packages"))


def fetch(target: Target, series: Series) -> None:
    """Cache what `wheel` and `test` need for this line."""
    wheel = official.obtain(target.cache, series.pin, target.python)
    dependencies(target, series, line_environment(target, series), wheel)
    toolchain.compiler_variables(target.cache, target.python, target.toolchain)
