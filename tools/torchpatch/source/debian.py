"""Downloads from Debian's archive through the host's own mirror, leaving apt's state alone."""

import contextlib
import platform
import re
import shutil
import tempfile
import urllib.parse
from pathlib import Path

from torchpatch import files, log, process
from torchpatch.errors import Failure
from torchpatch.series.pin import Archive, Part
from torchpatch.settings import Settings
from torchpatch.source import download
from torchpatch.source.unpack import content_hash

APT_HELPER = "/usr/lib/apt/apt-helper"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Unavailable(Failure):
    """No mirror gave the file."""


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


def obtain(settings: Settings, archive: Archive, part: Part) -> Path:
    """The part's file, from the cache or else from the mirror."""
    record = settings.cache / "replacements" / f"{part.sha256}.json"
    if (known := files.read_json(record)) and (found := download.cached(settings, **known)):
        return found
    try:
        return download.obtain(
            settings, part.name, part.sha256, lambda to: _download(settings, part.path, to)
        )
    except Unavailable:
        later = _later_revision(archive.suite, part) if part.package and mirrors() else None
        if later is None:
            raise
    path, sha256 = later
    name = Path(path).name
    found = download.obtain(settings, name, sha256, lambda to: _download(settings, path, to))
    if part.content_sha256 and content_hash(found, part) != part.content_sha256:
        raise Failure(
            f"Debian has replaced {part.name} with {name}, in which {part.members} differs",
            f"Put the pinned file in {settings.downloads}, or re-pin it: see docs/source.md",
        )
    log.warn(f"Debian has replaced {part.name}; using {name}, as vouched for by its signed index")
    files.write_json(record, {"name": name, "sha256": sha256})
    return found


def _download(settings: Settings, path: str, destination: Path) -> None:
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
    raise Unavailable(
        f"could not download {name}",
        reason,
        f"Put the file in {settings.downloads}, or set PYTORCH_SRC to a git mirror.",
        "If Debian has dropped it, re-pin it in base.toml: see docs/source.md",
    )


def _later_revision(suite: str, part: Part) -> tuple[str, str] | None:
    """The path and hash of the suite's current Debian revision of the same upstream version."""
    assert part.package
    binary = part.name.endswith(".deb")
    with tempfile.TemporaryDirectory(prefix="torchpatch-") as name:
        state = Path(name)
        (state / "lists/partial").mkdir(parents=True)
        kind = "deb" if binary else "deb-src"
        (state / "sources.list").write_text(
            f"{kind} [signed-by={KEYRING}] {mirrors()[0]} {suite} main\n"
        )
        private = {
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": "/dev/null",
            "Dir::State::Lists": state / "lists",
            "Dir::State::status": "/dev/null",
            "Dir::Cache": state,
            "APT::Sandbox::User": "root",
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in private.items())]
        process.run([*apt, "update"], cwd=state, check=False)
        query = [*apt, "download" if binary else "source", "--print-uris", part.package]
        listed = process.run(query, cwd=state, check=False).stdout.decode()
    upstream = part.name.rpartition("-")[0]
    suffix = ".deb" if binary else ".debian.tar.xz"
    for file, sha256 in re.findall(r"^'\S+' (\S+) \d+ SHA256:(\w+)", listed, re.MULTILINE):
        if file != part.name and file.startswith(f"{upstream}-") and file.endswith(suffix):
            return str(Path(part.path).with_name(file)), sha256
    return None
