"""The commit that a series stands on, and how it gets into a repository."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from torchpatch import git, log
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.git import history, remotes
from torchpatch.series.mail import MAINTAINERS
from torchpatch.series.pin import Pin
from torchpatch.series.trailers import PIN, SOURCE, Trailers
from torchpatch.source import debian, download, official, remote, unpack

Origin = Literal["git", "archive", "wheel"]
DESCRIPTIONS: dict[Origin, str] = {
    "git": "git",
    "archive": "Debian's source archive (the release's content without its history)",
    "wheel": "the official wheel (the release's Python files without its history)",
}


@dataclass(frozen=True)
class Base:
    commit: str
    origin: Origin
    """Where it came from. Only a base from git shares history with upstream."""

    @property
    def synthetic(self) -> bool:
        return self.origin != "git"


@dataclass(frozen=True)
class Source:
    """Where the user wants PyTorch taken from."""

    cache: Cache
    managed: Path
    """Where the tool makes a checkout of its own."""
    given: str | None = field(default=None, repr=False)
    """PYTORCH_SRC: a checkout to use, or a URL or mirror to clone."""
    fork: str | None = None
    """BASE: a revision above the pin."""
    debian_mirror: str | None = field(default=None, repr=False)


def choose_origin(source: Source, pin: Pin) -> Origin:
    if source.given:
        return "git"
    if not pin.archive:
        return "wheel" if pin.wheels else "git"
    part = pin.archive.source
    reachable = debian.mirrors(source.debian_mirror) or not pin.repository
    return (
        "archive" if reachable or download.cached(source.cache, part.name, part.sha256) else "git"
    )


def clone_url(source: Source, pin: Pin) -> str:
    url = source.given or pin.repository
    if not url:
        raise Failure(
            f"base.toml does not say where PyTorch {pin.version} comes from",
            "Set PYTORCH_SRC to a checkout, or to a URL to clone.",
        )
    return str(Path(url).resolve()) if Path(url).exists() else url


def upstream(source: Source, pin: Pin) -> remote.Wanted:
    return remote.Wanted(clone_url(source, pin), pin.commit)


def find_base(repo: Path, pin: Pin) -> Base | None:
    """The pinned release as `repo` already has it."""
    if git.resolve(repo, pin.commit):
        return Base(pin.commit, "git")
    for root in history.roots(repo, git.resolve(repo, _ref(pin)) or "HEAD"):
        for origin in DESCRIPTIONS:
            if origin != "git" and Trailers(root.message).stands_for(origin, pin.commit):
                return Base(root.id, origin)
    return None


def release_file(source: Source, pin: Pin) -> Path:
    """The archive, or else the wheel, that stands in for git."""
    if pin.archive:
        return debian.obtain(source.cache, pin.archive.source, source.debian_mirror)
    return official.obtain(source.cache, pin, Path(sys.executable))


def import_base(repo: Path, source: Source, pin: Pin) -> Base:
    """Bring the pinned release into `repo`, touching neither its HEAD nor its files."""
    origin = choose_origin(source, pin)
    if origin == "git":
        clone = remote.clone(source.cache, upstream(source, pin))
        remotes.copy(clone, remote.BRANCH, repo, _ref(pin))
        return Base(pin.commit, origin)
    file = release_file(source, pin)
    contents = (
        unpack.members(file, pin.archive.source) if pin.archive else official.source_files(file)
    )
    log.info(f"Importing PyTorch {pin.version}")
    return synthesize_base(repo, pin, origin, contents)


def synthesize_base(
    repo: Path, pin: Pin, origin: Origin, contents: Iterable[tuple[str, str, bytes]]
) -> Base:
    """Commit the release's content. The same content gives the same id everywhere."""
    message = f"PyTorch {pin.version}\n\n{SOURCE}: {origin}\n{PIN}: {pin.commit}\n"
    return Base(git.import_root_commit(repo, _ref(pin), message, MAINTAINERS, contents), origin)


def import_fork(repo: Path, source: Source, pin: Pin, revision: str) -> str | None:
    """Bring a revision of PYTORCH_SRC into `repo`, and return its id."""
    wanted = upstream(source, pin)
    ref = remote.fork(source.cache, wanted, revision)
    remotes.copy(remote.clone(source.cache, wanted), ref, repo, _ref(pin))
    return git.resolve(repo, _ref(pin))


def _ref(pin: Pin) -> str:
    return f"refs/torchpatch/bases/{pin.commit}"
