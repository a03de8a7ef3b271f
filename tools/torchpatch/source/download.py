"""The cache of downloads, in which a file counts only by its SHA-256."""

from collections.abc import Callable
from pathlib import Path

from torchpatch import files
from torchpatch.cache import Cache
from torchpatch.errors import Failure


def cached(cache: Cache, name: str, sha256: str) -> Path | None:
    """The file, if it is in the cache: by our hand, or by the user's under any name."""
    path = cache.downloads / name
    if path.is_file():
        if checksum(cache, path) == sha256:
            return path
        raise Failure(
            f"{path} does not have the pinned checksum",
            f"pinned SHA-256: {sha256}",
            f"actual SHA-256: {checksum(cache, path)}",
            "Delete the file to download it again, or correct the pin in base.toml.",
        )
    others = sorted(cache.downloads.glob("[!.]*"))
    return next((one for one in others if one.is_file() and checksum(cache, one) == sha256), None)


def obtain(cache: Cache, name: str, sha256: str, fetch: Callable[[Path], None]) -> Path:
    """The cached file, after `fetch(destination)` if there is none."""
    if found := cached(cache, name, sha256):
        return found
    path = cache.downloads / name
    if cache.offline:
        raise Failure(
            f"{name} is not in the cache, and OFFLINE=1 forbids downloading it",
            f"Run `make fetch` with a network, or put the file in {cache.downloads}",
        )
    with cache.locked(path):
        if found := cached(cache, name, sha256):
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
            cache.mark(path)
    return path


def checksum(cache: Cache, path: Path) -> str:
    """A file's SHA-256, computed again whenever the file has changed in any way."""
    status = path.stat()
    stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
    record = cache.checksums / f"{path.name}.json"
    known = files.read_json(record)
    if known.get("stamp") != stamp:
        known = {"stamp": stamp, "sha256": files.sha256(path)}
        files.write_json(record, known)
    return str(known["sha256"])
