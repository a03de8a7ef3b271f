"""Checks out a submodule, for a patch that changes it. A build needs none checked out."""

from pathlib import Path

from torchpatch import git
from torchpatch.git import remotes
from torchpatch.source import remote
from torchpatch.source.base import Source


def url_of(source: Source, repo: Path) -> str:
    """What relative addresses in `repo`'s .gitmodules start from, with the user's login."""
    stored = remotes.origin(repo) or str(repo)
    return (
        source.given if source.given and remotes.without_login(source.given) == stored else stored
    )


def check_out(source: Source, repo: Path, path: str) -> None:
    """Check out the submodule at `path` as the index records it, unless it is there already."""
    if (repo / path / ".git").exists():
        return
    url = url_of(source, repo)
    wanted = remote.submodule(repo, "", url, path, git.list_index(repo)[path].oid)
    name = remotes.submodules(repo, "", url)[path].name
    remotes.check_out_submodule(repo, path, name, remote.clone(source.cache, wanted))
