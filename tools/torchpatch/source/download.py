"""The cache of downloads, in which a file counts only by its SHA-256."""

from collections.abc import Callable
from pathlib import Path

from torchpatch import files
from torchpatch.errors import Failure
from torchpatch.settings import Settings


def cached(settings: Settings, name: str, sha256: str) -> Path | None:
    """The file, if it is in the cache: by our hand, or by the user's under any name."""
    path = settings.downloads / name
    if path.is_file():
        if checksum(settings, path) == sha256:
            return path
        raise Failure(
            f"{path} does not have the pinned checksum",
            f"pinned SHA-256: {sha256}",
            f"actual SHA-256: {checksum(settings, path)}",
            "Delete the file to download it again, or correct the pin in base.toml.",
        )
    others = sorted(settings.downloads.glob("[!.]*"))
    return next(
        (one for one in others if one.is_file() and checksum(settings, one) == sha256), None
    )


def obtain(settings: Settings, name: str, sha256: str, fetch: Callable[[Path], None]) -> Path:
    """The cached file, after `fetch(destination)` if there is none."""
    if found := cached(settings, name, sha256):
        return found
    path = settings.downloads / name
    if settings.offline:
        raise Failure(
            f"{name} is not in the cache, and OFFLINE=1 forbids downloading it",
            f"Run `make fetch` with a network, or put the file in {settings.downloads}",
        )
    with files.locked(settings.downloads / f".{name}.lock", name):
        if found := cached(settings, name, sha256):
            return found
        with files.replacing(path) as partial:
            fetch(partial)
            if (actual := files.sha256(partial)) != sha256:
                raise Failure(
                    f"the download of {name} does not have the pinned checksum",
                    f"pinned SHA-256: {sha256}",
                    f"actual SHA-256: {actual}",
                    "It was discarded. Check the mirror, and the pin in base.toml.",
                )
    return path


def checksum(settings: Settings, path: Path) -> str:
    """A file's SHA-256, computed again whenever the file has changed in any way."""
    status = path.stat()
    stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
    record = settings.cache / "checksums" / f"{path.name}.json"
    known = files.read_json(record)
    if known.get("stamp") != stamp:
        known = {"stamp": stamp, "sha256": files.sha256(path)}
        files.write_json(record, known)
    return str(known["sha256"])
