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
from torchpatch.tree.chain import apply_change


def contents(
    applied: Applied, tree: str, profile: str, chosen: Mapping[str, str]
) -> mirror.Contents:
    """The files to compile for `tree`, laid out as a checkout with its submodules is."""
    series, checkout = applied.series, applied.checkout
    archive = series.pin.archive if checkout.base.origin == "archive" else None
    tree = adapt(checkout.path, tree, series, ["recipe", "archive"] if archive else ["recipe"])
    url = url_of(checkout.source, checkout.path)
    own = submodules.contents(checkout.source.cache, checkout.path, tree, url, chosen)
    if archive is None:
        return own
    entries: dict[str, git.Entry] = {}
    repositories = {}
    for part in archive.parts_for(profile):
        prefix = f"{part.into}/"
        # A third party that a patch changes is in the checkout, whole.
        if not any(one and prefix.startswith(one) for one in own.repositories):
            repositories[prefix], commit = _import_part(checkout.source, part)
            listed = git.list_tree(repositories[prefix], commit)
            entries |= {prefix + name: entry for name, entry in listed.items()}
    return mirror.Contents(entries | dict(own.entries), repositories | dict(own.repositories))


def fetch_third_parties(source: Source, pin: Pin, chosen: Mapping[str, str]) -> None:
    """Put in the cache what `contents` needs besides the checkout."""
    if found := fetch(source, pin):
        repo, revision = found
        url = url_of(source, repo) if repo == locate(source) else clone_url(source, pin)
        submodules.contents(source.cache, repo, revision, url, chosen)
    elif pin.archive:
        for part in pin.archive.third_party:
            debian.obtain(source.cache, part, source.debian_mirror)


def _import_part(source: Source, part: Part) -> tuple[Path, str]:
    """A repository in the cache that holds the part's files, and their commit."""
    if part.name.endswith(".deb"):
        raise Failure(
            f"base.toml pins the binary package {part.name}, and a build takes only source",
            "Copy the [archive] tables from this version's patches/2.6.0/base.toml.",
        )
    repo, ref = source.cache.clone("archives"), f"refs/parts/{files.digest(repr(part))}"

    with source.cache.locked(repo):
        if not repo.exists():
            with files.replacing(repo) as partial:
                git.init(partial, bare=True)
        if not git.resolve(repo, ref):
            file = debian.obtain(source.cache, part, source.debian_mirror)
            log.progress(f"Unpacking {part.name}")
            git.import_root_commit(repo, ref, part.name, MAINTAINERS, unpack.members(file, part))
    return repo, ref


def adapt(repo: Path, tree: str, series: Series, folders: list[str]) -> str:
    """`tree` with the patches in those folders of the line."""
    with git.temporary_index(repo, tree) as index:
        for folder in filter(Path.is_dir, (series.folder / name for name in folders)):
            for patch in read_folder(folder):
                for change in patch.changes:
                    apply_change(repo, index, patch, change, f"the build's recipe {patch.path}")
        return git.write_tree(repo, index)
