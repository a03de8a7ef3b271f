"""Downloads from Debian's archive through the host's own mirror, leaving apt's state alone."""

import contextlib
import platform
import shutil
import urllib.parse
from pathlib import Path

from torchpatch import log, process
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.series.pin import Part
from torchpatch.source import download

APT_HELPER = "/usr/lib/apt/apt-helper"


def host_release() -> str | None:
    """The code name of the Debian release that this is, if it is one."""
    with contextlib.suppress(OSError):
        facts = platform.freedesktop_os_release()
        if facts.get("ID") == "debian" and shutil.which("apt-get"):
            return facts.get("VERSION_CODENAME", "sid")
    return None


def mirrors() -> list[str]:
    """The addresses from which this host gets Debian itself."""
    release = host_release()
    if release is None:
        return []
    columns = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    listed = process.output(["apt-get", "indextargets", "--no-release-info", "--format", columns])
    rows = [row for line in listed.splitlines() if len(row := line.split()) == 3]
    suites = (release, "oldstable", "stable", "testing", "unstable")
    return list(
        dict.fromkeys(uri for uri, suite, part in rows if suite in suites and part == "main")
    )


def obtain(cache: Cache, part: Part) -> Path:
    """The part's file, from the cache or else from the mirror."""
    return download.obtain(
        cache, part.name, part.sha256, lambda to: _download(cache, part.path, to)
    )


def _download(cache: Cache, path: str, destination: Path) -> None:
    name = Path(path).name
    reason = "This host has no Debian mirror among its apt sources."
    for mirror in mirrors():
        log.info(f"Downloading {name}")
        address = mirror + urllib.parse.quote(path)
        options = ["-qq", "-oAcquire::Retries=3", "-oAPT::Sandbox::User=root"]
        result = process.run(
            [APT_HELPER, *options, "download-file", address, destination], check=False
        )
        if result.returncode == 0:
            return
        reason = process.tail(result.stderr, 2)
    raise Failure(
        f"could not download {name}",
        reason,
        f"Put the file in {cache.downloads}, or set PYTORCH_SRC to a git mirror.",
        "If Debian has dropped it, re-pin it in base.toml: see docs/source.md",
    )
