"""Lets a patch change files in a submodule.

The change becomes a commit there, and the patch's own commit points the gitlink at it. A tree made
from an archive has no gitlinks: a third party that a patch touches is unpacked into a repository of
its own, and the trees that lack it count as having it unchanged.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.errors import Failure
from torchpatch.git import editing, history, remotes
from torchpatch.series.mail import MAINTAINERS
from torchpatch.series.pin import Part, Pin
from torchpatch.source import debian, remote, unpack
from torchpatch.source.base import Source
from torchpatch.source.checkout import Checkout, check_out_submodule, url_of
from torchpatch.tree.obstacles import Changes, above

Listing = Mapping[str, git.Entry]
Provider = Callable[[Listing, Set[str]], None]
"""Gets the submodules that hold these paths."""


def provide(checkout: Checkout, pin: Pin, listing: Listing, paths: Set[str]) -> None:
    _check_out(checkout.source, checkout.path, listing, paths)
    parts = pin.archive.third_party if pin.archive and checkout.base.origin == "archive" else ()
    places = {part.into for part in parts}
    for name in sorted(places & _folders(paths)):
        if places.isdisjoint(above(name)) and not any(
            one.startswith(f"{name}/") for one in listing
        ):
            inside = [one for one in parts if f"{one.into}/".startswith(f"{name}/")]
            _unpack(checkout.source, checkout.path, name, inside)


def _check_out(source: Source, repo: Path, listing: Listing, paths: Set[str]) -> None:
    for name, commit in _holding(git.gitlinks(listing), paths).items():
        if not has(repo / name, commit) and name in git.list_index(repo):
            check_out_submodule(source, repo, name)
            if not has(repo / name, commit):
                wanted = remote.submodule(repo, "", url_of(source, repo), name, commit)
                spec = f"+{remote.BRANCH}:refs/remotes/torchpatch/{commit}"
                remotes.fetch(repo / name, remote.clone(source.cache, wanted), spec)
        if has(repo / name, commit):
            _check_out(source, repo / name, git.list_tree(repo / name, commit), _below(name, paths))


def _unpack(source: Source, repo: Path, name: str, parts: list[Part]) -> None:
    ref = f"refs/torchpatch/bases/{files.digest(*map(repr, parts))}"

    def contents() -> Iterator[tuple[str, str, bytes]]:
        log.info(f"Unpacking {name}, which a patch changes")
        for part in parts:
            file = debian.obtain(source.cache, part, source.debian_mirror)
            for path, mode, data in unpack.members(file, part):
                yield f"{part.into}/{path}".removeprefix(f"{name}/"), mode, data

    def root(folder: Path) -> str:
        return git.resolve(folder, ref) or git.import_root_commit(
            folder, ref, f"{name}\n", MAINTAINERS, contents()
        )

    if not (repo / name / ".git").exists():
        exclude = git.private_path(repo, "info/exclude")
        files.write(exclude, exclude.read_bytes() + f"/{name}/\n".encode())
        with git.creating(repo / name) as partial:
            files.write(partial / ".git/info/attributes", b"* -text -ident -filter\n")
            editing.check_out(partial, root(partial))
    files.write_json(_record(repo), _unpacked(repo) | {name: root(repo / name)})


def _record(repo: Path) -> Path:
    return git.private_path(repo, "torchpatch/third-parties.json")


def _unpacked(repo: Path) -> dict[str, str]:
    return files.read_json(_record(repo))


def _folders(paths: Iterable[str]) -> set[str]:
    return {folder for path in paths for folder in above(path)}


def _holding(links: Mapping[str, str], paths: Set[str]) -> dict[str, str]:
    """A patch that names the gitlink itself replaces it, and does not reach inside."""
    return {name: links[name] for name in links.keys() & (_folders(paths) - paths)}


def _below(name: str, paths: Iterable[str]) -> set[str]:
    return {path.removeprefix(f"{name}/") for path in paths if path.startswith(f"{name}/")}


def has(folder: Path, commit: str) -> bool:
    return (folder / ".git").exists() and git.resolve(folder, commit) is not None


def is_local(folder: Path, commit: str) -> bool:
    """Whether `commit` was made here, so that only its diff means anything elsewhere."""
    found = history.unpublished(folder, commit)
    return bool(found and found.parents)


def is_users(folder: Path, commit: str) -> bool:
    found = history.unpublished(folder, commit)
    return bool(found and found.parents and found.committed != MAINTAINERS.date)


def reached(repo: Path, listing: Listing, paths: Set[str], provide: Provider | None) -> set[str]:
    """The submodules that hold any of `paths`."""
    if provide:
        provide(listing, paths)
    return (_unpacked(repo) | git.gitlinks(listing)).keys() & _folders(paths)


def any_inside(paths: Set[str], names: Set[str]) -> bool:
    return not names.isdisjoint(_folders(paths))


def entries_near(
    repo: Path, listing: Listing, paths: Set[str], label: str | None
) -> tuple[dict[str, git.Entry], dict[str, str]]:
    """The entries at, above and under `paths`, and the commits of the submodules looked into.

    That is done for one patch, which `label` names. The blobs found there are copied to `repo`.
    """
    wanted = paths | _folders(paths)
    prefixes = tuple(f"{path}/" for path in paths - listing.keys())
    near = {
        name: one for name, one in listing.items() if name in wanted or name.startswith(prefixes)
    }
    inner = _holding(_unpacked(repo) | git.gitlinks(near), paths) if label else {}
    for name, commit in inner.items():
        if not has(repo / name, commit):
            raise Failure(
                f"{label} changes the submodule {repo / name}, which is not checked out",
                f"Run: git -C {repo} submodule update --init --recursive -- {name}",
            )
        below = _below(name, paths)
        found, _ = entries_near(repo / name, git.list_tree(repo / name, commit), below, label)
        editing.copy_blobs(repo / name, repo, found.values())
        near.pop(name, None)
        near |= {f"{name}/{path}": entry for path, entry in found.items()}
    return near, inner


def fold(repo: Path, inner: Mapping[str, str], step: editing.Step) -> editing.Step:
    """`step`, with its edits inside each of `inner` turned into a commit there."""
    edits = dict(step.edits)
    for name, commit in inner.items():
        folder = repo / name
        if below := {path: edits.pop(f"{name}/{path}") for path in _below(name, edits)}:
            editing.copy_blobs(repo, folder, below.values())
            deeper = _holding(git.gitlinks(git.list_tree(folder, commit)), below.keys())
            there = fold(folder, deeper, dataclasses.replace(step, edits=below))
            (made,) = editing.commit_steps(folder, commit, [there], MAINTAINERS)
            edits[name] = git.Entry(git.SUBMODULE, made)
    return dataclasses.replace(step, edits=edits)


def moved(repo: Path, changes: Changes) -> Iterator[tuple[str, str | None, str]]:
    """Each gitlink that changes to a commit which its submodule has, with the old and the new."""
    for name, sides in changes.items():
        if all(one is None or one.mode == git.SUBMODULE for one in sides):
            old, new = (one.oid if one else _unpacked(repo).get(name) for one in sides)
            if new and has(repo / name, new):
                yield name, old, new


def edited(repo: Path, changes: Changes) -> Iterator[tuple[str, str, str]]:
    """Those of `moved` that stand for changes to files, not for another of upstream's commits."""
    for name, old, new in moved(repo, changes):
        if old and has(repo / name, old) and any(is_local(repo / name, one) for one in (old, new)):
            yield name, old, new


def differences(repo: Path, old: str, new: str) -> Changes:
    """As git's, with the files of an edited submodule in the place of its gitlink."""
    changes = git.differences(repo, old, new)
    for name, was, now in list(edited(repo, changes)):
        del changes[name]
        changes |= {f"{name}/{at}": one for at, one in differences(repo / name, was, now).items()}
    return changes


def is_whole(repo: Path, base: str, commit: str) -> bool:
    """Whether `repo` still has `commit`, and its submodules what it points them at."""
    return git.resolve(repo, commit) is not None and all(
        has(repo / name, new.oid)
        for name, (_, new) in git.differences(repo, base, commit).items()
        if new and new.mode == git.SUBMODULE
    )
