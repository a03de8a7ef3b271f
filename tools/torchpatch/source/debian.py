"""Where the pinned archives come from: DEBIAN_MIRROR, or a Debian host's own mirror."""

import contextlib
import platform
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

from torchpatch.cache import Cache
from torchpatch.series.pin import Part
from torchpatch.source import download, index

APT = Path("/etc/apt")


def mirrors(given: str | None) -> list[str]:
    """`given`, or else the addresses from which this host gets Debian itself."""
    if given:
        return [given if "://" in given else Path(given).expanduser().absolute().as_uri()]
    release = _host_release()
    suites = {release, "oldstable", "stable", "testing", "unstable"} if release else set()
    found = []
    for address in (address for address, suite in _apt_sources() if suite in suites):
        if listing := re.fullmatch(r"mirror\+file:/*(/.*)", address):
            found += re.findall(r"(?m)^https?://\S+", Path(listing[1]).read_text())
        else:
            found.append(address)
    return list(dict.fromkeys(found))


def obtain(cache: Cache, part: Part, given: str | None) -> Path:
    """The part's file, from the cache or else from a mirror."""
    if part.project:
        return index.obtain(cache, part.project, part.name, part.sha256)
    return download.obtain(
        cache,
        part.name,
        part.sha256,
        lambda: (f"{one.rstrip('/')}/{urllib.parse.quote(part.path)}" for one in mirrors(given)),
        "DEBIAN_MIRROR names a mirror of Debian, and PYTORCH_SRC one of PyTorch's repository.",
        "If Debian has dropped the file, re-pin it in base.toml: see docs/source.md",
    )


def _host_release() -> str | None:
    with contextlib.suppress(OSError):
        facts = platform.freedesktop_os_release()
        if facts.get("ID") == "debian":
            return facts.get("VERSION_CODENAME", "sid")
    return None


def _apt_sources() -> Iterator[tuple[str, str]]:
    """Each address with each of its suites, from both formats of sources.list(5)."""
    for file in (*APT.glob("sources.list"), *sorted(APT.glob("sources.list.d/*.list"))):
        yield from re.findall(r"(?m)^\s*deb\s+(?:\[.*?\]\s*)?(\S+)\s+(\S+)", file.read_text())
    for file in sorted(APT.glob("sources.list.d/*.sources")):
        for stanza in re.split(r"\n\s*\n", file.read_text()):
            pairs = re.findall(r"(?m)^(\w+):(.*)", stanza)
            fields = {key.lower(): value.split() for key, value in pairs}
            if fields.get("enabled") != ["no"]:
                yield from (
                    (a, s) for a in fields.get("uris", []) for s in fields.get("suites", [])
                )
