"""Finds the checkout to patch, or makes it."""

from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.errors import UNCHANGED, Failure
from torchpatch.git import editing, remotes
from torchpatch.series.pin import Pin
from torchpatch.source import base as bases
from torchpatch.source import remote
from torchpatch.source.base import Base, Source

# An archive has no .gitignore, and its files must stay the bytes that were released.
_INFO = {
    "attributes": b"* -text -ident -filter\n",
    "exclude": b"__pycache__/\n.*_cache/\n.hypothesis/\n/build/\n/compile_commands.json\n",
}


@dataclass(frozen=True)
class Checkout:
    path: Path
    base: Base
    """The pinned release, or BASE above it."""
    managed: bool
    """Whether the tool made it, as opposed to the user handing it in."""
    source: Source


def locate(source: Source) -> Path:
    """Where the checkout is or would be."""
    given = Path(source.given) if source.given else None
    if given and given.is_dir() and not _is_bare(given):
        return given.resolve()
    if given and not given.exists() and ":" not in str(given):
        raise Failure(
            f"{given} does not exist", "Give a git checkout of PyTorch, or a URL to clone."
        )
    return source.managed


def open_checkout(source: Source, pin: Pin) -> Checkout:
    """The checkout with its base in reach. An existing one keeps its HEAD and its files."""
    git.require_recent_git()
    path = locate(source)
    managed = path == source.managed
    if managed and not (path.exists() and any(path.iterdir())):
        with files.locked(path):
            if not (path.exists() and any(path.iterdir())):
                _create(source, pin, path)
    top = git.top_level(path)
    if top != path:
        inside = (
            [f"It is inside the checkout {top}; give the root of PyTorch's own."] if top else []
        )
        raise Failure(f"{path} is not the root of a git checkout", *inside)
    pinned = bases.find_base(path, pin)
    given_url = managed and source.given and path != Path(source.given).resolve()
    if managed and (pinned is None or (given_url and pinned.synthetic)):
        with files.locked(path, git.private_path(path, "torchpatch/lock")):
            pinned = bases.import_base(path, source, pin)
    if pinned is None:
        raise Failure(
            f"wrong base: {path} does not have the pinned commit {pin.commit}"
            f" (PyTorch {pin.version})",
            UNCHANGED,
            f"To get it: git fetch origin {pin.commit} && git checkout {pin.commit[:12]}",
        )
    if not source.fork:
        return Checkout(path, pinned, managed, source)
    if given_url:
        fork = bases.import_fork(path, source, pin, source.fork)
    else:
        fork = git.resolve(path, source.fork)
    if fork is None:
        raise Failure(
            f"BASE={source.fork} is not a commit of {path}", "Set PYTORCH_SRC to your fork."
        )
    if not git.is_ancestor(path, pinned.commit, fork):
        raise Failure(
            f"wrong base: BASE={source.fork} does not descend from the pin, {pin.commit}",
            UNCHANGED,
        )
    return Checkout(path, Base(fork, pinned.origin), managed, source)


def fetch(source: Source, pin: Pin) -> tuple[Path, str] | None:
    """Put in the cache what `open_checkout` needs. From git, return where the base then is."""
    origin, path = bases.choose_origin(source, pin), locate(source)
    if origin != "git":
        bases.release_file(source, pin)
        return None
    if path != source.managed:
        return path, open_checkout(source, pin).base.commit
    wanted = bases.upstream(source, pin)
    revision = remote.fork(source.cache, wanted, source.fork) if source.fork else pin.commit
    return remote.clone(source.cache, wanted), revision


def url_of(source: Source, repo: Path) -> str:
    """What relative addresses in `repo`'s .gitmodules start from, with the user's login."""
    stored = remotes.origin(repo) or str(repo)
    return (
        source.given if source.given and remotes.without_login(source.given) == stored else stored
    )


def check_out_submodule(source: Source, repo: Path, path: str) -> None:
    """Check out the submodule at `path` as the index records it, unless it is there already.

    Only a patch that changes it needs that. A build takes submodules from the cache.
    """
    if (repo / path / ".git").exists():
        return
    url = url_of(source, repo)
    wanted = remote.submodule(repo, "", url, path, git.list_index(repo)[path].oid)
    name = remotes.submodules(repo, "", url)[path].name
    remotes.check_out_submodule(repo, path, name, remote.clone(source.cache, wanted))


def _is_bare(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def _create(source: Source, pin: Pin, path: Path) -> None:
    with git.creating(path) as partial:
        base = bases.import_base(partial, source, pin)
        if base.synthetic:
            for name, content in _INFO.items():
                files.write(partial / ".git/info" / name, content)
        else:
            editing.set_origin(partial, remotes.without_login(bases.clone_url(source, pin)))
        log.info(f"Writing {path}")
        editing.first_checkout(partial, base.commit)
