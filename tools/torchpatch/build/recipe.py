"""What the mirror holds: the checkout, its third parties, and the recipe's own patches."""

from collections.abc import Mapping
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.build import submodules
from torchpatch.errors import Failure
from torchpatch.series.load import Series, read_folder
from torchpatch.series.mail import MAINTAINERS
from torchpatch.series.pin import Part, Pin
from torchpatch.source import debian, unpack
from torchpatch.source.base import Source, clone_url
from torchpatch.source.checkout import fetch, locate, url_of
from torchpatch.tree import mirror
from torchpatch.tree.apply import Applied
from torchpatch.tree.chain import apply_change, paths_of


def contents(
    applied: Applied, tree: str, profile: str, chosen: Mapping[str, str]
) -> mirror.Contents:
    """The files to compile for `tree`, laid out as a checkout with its submodules is."""
    series, checkout = applied.series, applied.checkout
    archive = series.pin.archive if checkout.base.origin == "archive" else None
    url = url_of(checkout.source, checkout.path)
    own = submodules.contents(checkout.source.cache, checkout.path, tree, url, chosen)
    folders = ["recipe", "archive"] if archive else ["recipe"]
    adapted = _adapt(checkout.path, own.entries, series, folders)
    if archive is None:
        return mirror.Contents(adapted, own.repositories)
    # A third party that a patch changes is in the checkout, whole.
    parts = [
        part
        for part in archive.parts_for(profile)
        if not any(one and f"{part.into}/".startswith(one) for one in own.repositories)
    ]
    repo, prefixes = _import_parts(checkout.source, parts)
    entries = {
        prefix + name: entry
        for ref, prefix in prefixes.items()
        for name, entry in git.list_tree(repo, ref).items()
    }
    repositories = dict.fromkeys(prefixes.values(), repo) | dict(own.repositories)
    return mirror.Contents(entries | adapted, repositories)


def fetch_third_parties(source: Source, pin: Pin, chosen: Mapping[str, str]) -> None:
    """Put in the cache what `contents` needs besides the checkout."""
    if found := fetch(source, pin):
        repo, revision = found
        url = url_of(source, repo) if repo == locate(source) else clone_url(source, pin)
        submodules.contents(source.cache, repo, revision, url, chosen)
    elif pin.archive:
        for part in pin.archive.third_party:
            debian.obtain(source.cache, part, source.debian_mirror)


def _import_parts(source: Source, parts: list[Part]) -> tuple[Path, dict[str, str]]:
    """A repository in the cache that holds the parts' files, and the prefix for each ref."""
    repo, prefixes = source.cache.clone("archives"), {}
    with source.cache.locked(repo):
        if not repo.exists():
            with files.replacing(repo) as partial:
                git.init(partial, bare=True)
        known = git.text(repo, "for-each-ref", "--format=%(refname)").split()
        for part in parts:
            if part.name.endswith(".deb"):
                raise Failure(
                    f"base.toml pins the binary package {part.name}, and a build takes only source",
                    "Copy the [archive] tables from this version's patches/2.6.0/base.toml.",
                )
            ref = f"refs/parts/{files.digest(repr(part))}"
            prefixes[ref] = f"{part.into}/"
            if ref not in known:
                file = debian.obtain(source.cache, part, source.debian_mirror)
                log.progress(f"Unpacking {part.name}")
                members = unpack.members(file, part)
                git.import_root_commit(repo, ref, part.name, MAINTAINERS, members)
    return repo, prefixes


def _adapt(
    repo: Path, entries: Mapping[str, git.Entry], series: Series, folders: list[str]
) -> dict[str, git.Entry]:
    """`entries` with the patches in those folders of the line."""
    found = filter(Path.is_dir, (series.folder / name for name in folders))
    patches = [patch for folder in found for patch in read_folder(folder)]
    adapted = dict(entries)
    with files.scratch() as folder:
        index = folder / "index"  # Of the patched files alone: a whole one is slow to rewrite.
        names = paths_of(patches) & adapted.keys()
        git.update_index(repo, index, {name: adapted.pop(name) for name in names})
        for patch in patches:
            for change in patch.changes:
                apply_change(repo, index, patch, change, f"the build's recipe {patch.path}")
        patched = git.list_index(repo, index)
    return adapted | patched
