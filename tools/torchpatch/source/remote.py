"""Shallow clones in the cache: of the pin, and of each submodule that is needed."""

from pathlib import Path
from typing import NamedTuple

from torchpatch import files, git, log, process
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.git import editing, remotes

BRANCH = "refs/heads/torchpatch"
_EVERYTHING = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")


class Wanted(NamedTuple):
    url: str
    commit: str
    trusted: bool = True
    """Whether the user or the pin named the URL, or a repository on this machine did."""


def clone(cache: Cache, wanted: Wanted) -> Path:
    """A bare clone whose BRANCH is the commit."""
    url, commit = remotes.without_login(wanted.url), wanted.commit
    folder = cache.clone(f"{files.digest(url, commit)[:16]}.git")
    with cache.locked(folder):
        if not folder.exists():
            _require_network(cache, url)
            log.info(f"Cloning {url} at {commit[:12]}")
            with git.creating(folder, bare=True) as partial:
                _fetch(partial, wanted, commit, BRANCH, f"could not clone {url}", depth=1)
                if not git.resolve(partial, BRANCH):
                    raise Failure(f"{url} does not have the pinned commit {commit}")
    return folder


def fork(cache: Cache, wanted: Wanted, base: str) -> str:
    """Add BASE, with its history down to the pin, to that clone. Return its ref."""
    folder, url = clone(cache, wanted), remotes.without_login(wanted.url)
    ref = f"refs/torchpatch/forks/{files.digest(base)[:16]}"
    with cache.locked(folder):
        known = git.resolve(folder, ref)
        if not (known and (cache.offline or known.startswith(base))):
            _require_network(cache, f"{base} of {url}")
            for stale in folder.rglob("*.lock"):
                stale.unlink()
            if not _fetch(folder, wanted, base, ref, f"could not fetch BASE={base} from {url}"):
                raise Failure(f"BASE={base} is not a commit of {url}")
    return ref


def submodule(repo: Path, tree: str, url: str, path: str, commit: str) -> Wanted:
    """Where the submodule at `path` of `tree` comes from, if `repo` came from `url`."""
    listed = remotes.submodules(repo, tree, url).get(path)
    if listed is None:
        raise Failure(f"no .gitmodules says where the submodule {path} comes from")
    return Wanted(listed.url, commit, remotes.is_local(url))


def update_submodules(cache: Cache, repo: Path) -> None:
    """Bring those that are checked out to their recorded commits. The build fetches the rest."""
    if any((repo / path / ".git").exists() for path in remotes.submodules(repo, "HEAD", "")):
        result = remotes.update_submodules(repo, offline=cache.offline)
        if result.returncode:
            raise Failure(f"could not update the submodules of {repo}", process.tail(result.stderr))


def _fetch(
    folder: Path, wanted: Wanted, revision: str, ref: str, cause: str, depth: int | None = None
) -> bool:
    """Point `ref` at the remote's `revision`, and return whether it has one."""
    url, trusted = wanted.url, wanted.trusted
    result = remotes.fetch(folder, url, f"+{revision}:{ref}", depth=depth, trusted=trusted)
    if result.returncode == 0:
        return True
    if result.returncode != process.TIMED_OUT:
        # Some servers hand out only what a branch or a tag names.
        result = remotes.fetch(folder, url, *_EVERYTHING, trusted=trusted)
    if result.returncode:
        raise Failure(cause, process.tail(result.stderr, 4))
    if found := git.resolve(folder, revision):
        editing.set_ref(folder, ref, found, "fetch")
    return found is not None


def _require_network(cache: Cache, what: str) -> None:
    if cache.offline:
        raise Failure(
            f"{what} is not in the cache, and OFFLINE=1 forbids cloning it",
            "Run `make fetch` with the same variables and a network.",
        )
