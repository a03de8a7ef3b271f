"""Checks that a wheel which the user hands in is the pinned release, built for somewhere else."""

import fnmatch
import hashlib
import re
import urllib.parse
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from torchpatch import files, log
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.series.pin import Pin
from torchpatch.source import download, official

# Type stubs are packaged unevenly, and the others are generated for one accelerator.
_OPTIONAL = ("*.pyi", "torch/profiler/*_stubs.py", "torch/_rocm_init.py")
# A build for ROCm rewrites the names of CUDA's functions in these.
_HIPIFIED = "torch/_inductor/codegen/*"


def check(cache: Cache, pin: Pin, wheel: Path) -> None:
    """Refuse `wheel` unless it is pinned, or has the Python files of one that is."""
    _require_file(wheel)
    checksum = download.checksum(cache, wheel)
    if checksum in pin.wheels.values():
        return
    with official.opened(wheel) as archive:
        version = official.version_of(archive)
        rocm = re.search(rb"(?m)^hip\b.*= ['\"]", archive.read(official.VERSION_FILE))
    if "torchpatch" in (version.local or ""):
        raise Failure(f"{wheel.name} is already patched", "Hand in the official wheel.")
    if version.public != pin.version:
        raise Failure(
            f"{wheel.name} is PyTorch {version.public}, but this line pins {pin.version}",
            "Set LINE to the wheel's release; `make help` lists the lines.",
        )
    if not pin.wheels:
        log.warn(f"base.toml pins no wheel, so the files of {wheel.name} were not checked")
        return
    passed = cache.checksums / files.digest(checksum, *pin.wheels.values())
    if not passed.exists():
        reference = _reference(cache, pin)
        if found := _differences(wheel, reference, bool(rocm)):
            raise Failure(
                f"{wheel.name} differs from the pinned PyTorch {pin.version}"
                f" in {log.count(len(found), 'file')}",
                *log.first(found),
                "Hand in an unchanged official wheel, and your own changes as patches in EXTRA.",
            )
        files.write(passed, b"")
    log.info(f"{wheel.name} has the pinned Python files; its compiled files are taken on trust")


def release_of(wheel: Path) -> str:
    _require_file(wheel)
    with official.opened(wheel) as archive:
        return official.version_of(archive).public


def _require_file(wheel: Path) -> None:
    if not wheel.is_file():
        raise Failure(f"WHEEL={wheel} {'is not a file' if wheel.exists() else 'does not exist'}")


def python_sha256(wheel: Path) -> str:
    """The value of that key in base.toml, from any of the release's official wheels."""
    return hash_sources((name, data) for name, _, data in official.source_files(wheel))


def hash_sources(sources: Iterable[tuple[str, bytes]]) -> str:
    """A hash of the files that every variant of a release has alike, given by name and content."""
    return files.digest(
        *sorted(
            f"{name} {hashlib.sha256(data).hexdigest()}"
            for name, data in sources
            if not _is_optional(name)
        )
    )


def pinned_sources(cache: Cache, pin: Pin) -> str:
    """`hash_sources` of the pinned release. A pin that does not state it costs a download."""
    if not (pin.python_sha256 or pin.wheels):
        raise Failure(f"base.toml pins no wheel of PyTorch {pin.version} to check a torch by")
    return pin.python_sha256 or python_sha256(_reference(cache, pin))


def _is_optional(name: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in _OPTIONAL)


def tags(wheel: Path, pin: Pin, checksum: str) -> str:
    """The end of the wheel's name, as in `cp311-cp311-win_amd64`."""
    pinned = [name for name, value in pin.wheels.items() if value == checksum]
    name = pinned[0] if pinned else urllib.parse.unquote(wheel.name)
    try:
        parse_wheel_filename(name)
    except InvalidWheelFilename:
        raise Failure(
            f"{wheel.name} is not a wheel's name, so it does not say which platform it is for",
            f"Give it back its own, such as torch-{pin.version}-cp312-cp312-win_amd64.whl",
        ) from None
    return "-".join(name.removesuffix(".whl").split("-")[-3:])


def _reference(cache: Cache, pin: Pin) -> Path:
    """Any pinned wheel: one from the cache, or else one for macOS, which is the smallest."""
    present = [name for name in pin.wheels if (cache.downloads / name).is_file()]
    name = min(present or pin.wheels, key=lambda one: "macosx" not in one)
    return official.obtain_named(cache, pin, name)


def _differences(wheel: Path, reference: Path, rocm: bool) -> list[str]:
    theirs, ours = (
        {name: hashlib.sha256(data).digest() for name, _, data in official.source_files(one)}
        for one in (wheel, reference)
    )
    found = []
    for name in sorted({*theirs, *ours}):
        if name not in theirs or name not in ours:
            if not _is_optional(name):
                found.append(f"{name} ({'added' if name in theirs else 'missing'})")
        elif theirs[name] != ours[name] and not (rocm and fnmatch.fnmatchcase(name, _HIPIFIED)):
            found.append(f"{name} (changed)")
    return found
