"""A shallow clone of the pin, with its submodules, kept in the cache."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from torchpatch import files, git, log, process
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.series.pin import Pin


@contextlib.contextmanager
def cached_clone(cache: Cache, url: str, pin: Pin, fork: str | None) -> Iterator[Path]:
    """Hold a clone of `url` that is checked out at BASE, or else at the pin."""
    clone = cache.clone(files.digest(url, pin.commit)[:16])
    with cache.locked(clone):
        if not clone.exists():
            _require_network(cache, url)
            log.info(f"Cloning {url} at {pin.commit[:12]}")
            with files.replacing(clone) as partial:
                git.init(partial, "torchpatch")
                git.run(partial, "remote", "add", "origin", url)
                _fetch_pin(partial, url, pin)
        for stale in (clone / ".git").rglob("*.lock"):
            stale.unlink()
        target = _fetch_fork(cache, clone, url, fork) if fork else pin.commit
        git.run(clone, "reset", "--quiet", "--hard", target)
        update_submodules(cache, clone)
        yield clone


def update_submodules(cache: Cache, repo: Path) -> None:
    """Check out the submodules' recorded commits. git refuses where that would lose an edit."""
    if not (repo / ".gitmodules").exists():
        return
    listed = git.text(repo, "submodule", "status", "--recursive").splitlines()
    if all(line.startswith(" ") for line in listed):
        return
    log.info("Getting the submodules")
    origin = git.run(repo, "config", "remote.origin.url", check=False).stdout
    # git allows local submodules only when told to; a local mirror has no other kind.
    config = {"protocol.file.allow": "always"} if origin.startswith((b"/", b"file:")) else {}
    env = {"GIT_ALLOW_PROTOCOL": "file"} if cache.offline else {}
    command = ["submodule", "update", "--quiet", "--init", "--recursive"]
    for depth in (["--depth=1"], []):
        result = git.run(
            repo, *command, *depth, check=False, user_config=True, config=config, env=env
        )
        if result.returncode == 0:
            return
    raise Failure(f"could not get the submodules of {repo}", process.tail(result.stderr, 4))


def _fetch_pin(clone: Path, url: str, pin: Pin) -> None:
    result = _fetch(clone, "--depth=1", "origin", f"{pin.commit}:refs/torchpatch/pin")
    if result.returncode:
        # Some servers hand out only what a branch or a tag names.
        result = _fetch(clone, "--tags", "origin")
    if result.returncode:
        raise Failure(f"could not clone {url}", process.tail(result.stderr, 4))
    if not git.resolve(clone, pin.commit):
        raise Failure(f"{url} does not have the pinned commit {pin.commit}")


def _fetch_fork(cache: Cache, clone: Path, url: str, base: str) -> str:
    ref = f"refs/torchpatch/forks/{files.digest(base)[:16]}"
    known = git.resolve(clone, ref)
    if known and (cache.offline or known.startswith(base)):
        return known
    _require_network(cache, f"{base} of {url}")
    if _fetch(clone, "origin", f"+{base}:{ref}").returncode:
        result = _fetch(clone, "--tags", "origin")
        found = git.resolve(clone, base)
        if not found:
            raise Failure(f"BASE={base} is not a commit of {url}", process.tail(result.stderr, 4))
        git.run(clone, "update-ref", ref, found)
    return git.text(clone, "rev-parse", f"{ref}^{{commit}}")


def _fetch(clone: Path, *arguments: str) -> process.Result:
    return git.run(
        clone,
        "fetch",
        "--quiet",
        "--no-recurse-submodules",
        *arguments,
        check=False,
        user_config=True,
    )


def _require_network(cache: Cache, what: str) -> None:
    if cache.offline:
        raise Failure(
            f"{what} is not in the cache, and OFFLINE=1 forbids cloning it",
            "Run `make fetch` with the same variables and a network.",
        )
