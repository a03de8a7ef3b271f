"""Computes the series' commits in an index of its own, touching no file and no ref."""

import contextlib
import itertools
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.errors import Failure
from torchpatch.git import editing
from torchpatch.git.patches import touched_paths
from torchpatch.series import trailers
from torchpatch.series.mail import MAINTAINERS, Change
from torchpatch.series.patch import Patch
from torchpatch.tree import submodules

EXTRA_PREFIX = "EXTRA/"


@dataclass(frozen=True)
class Link:
    """The commit that a patch ends at."""

    name: str
    key: str
    """Stands for the base and every patch up to this one."""
    commit: str


class Conflict(Failure):
    """A patch does not apply."""

    def __init__(self, patch: Patch, cause: str, *advice: str) -> None:
        super().__init__(cause, *advice)
        self.patch = patch


def build_chain(
    repo: Path,
    base: str,
    patches: Sequence[Patch],
    known: Sequence[Link] = (),
    provide: submodules.Provider | None = None,
) -> list[Link]:
    """One link a patch. Those in `known` are reused for as long as their keys match."""
    keys = chain_keys(base, patches)
    links = [link for link, key in zip(known, keys, strict=False) if link.key == key]
    if links and not submodules.is_whole(repo, base, links[-1].commit):
        links = []
    rest = [
        (patch, f"{patch.name} ({number} of {len(patches)})")
        for number, patch in enumerate(patches, 1)
    ][len(links) :]
    if not rest:
        return links
    top = links[-1].commit if links else base
    listing = git.list_tree(repo, top)
    paths = paths_of([patch for patch, _ in rest])
    nested = submodules.reached(repo, listing, paths, provide)
    # Each change to a submodule needs a commit there, so such patches go one at a time.
    for alone, run in itertools.groupby(
        rest, lambda one: bool(nested) and submodules.any_inside(paths_of([one[0]]), nested)
    ):
        steps = [(patch, change, label) for patch, label in run for change in patch.changes]
        for batch in ([step] for step in steps) if alone else [steps]:
            commits = _commits(repo, top, batch, listing, None if alone else paths)
            for (patch, change, _), top in zip(batch, commits, strict=True):
                if change is patch.changes[-1]:
                    links.append(Link(filename_trailer(patch), keys[len(links)], top))
            listing = git.list_tree(repo, top) if nested else listing
    return links


def commit_change(repo: Path, parent: str, patch: Patch, change: Change) -> str:
    """One change as a commit on any parent."""
    step = (patch, change, patch.name)
    return _commits(repo, parent, [step], git.list_tree(repo, parent), None)[0]


def _commits(
    repo: Path,
    parent: str,
    steps: Sequence[tuple[Patch, Change, str]],
    listing: Mapping[str, git.Entry],
    paths: Set[str] | None,
) -> list[str]:
    """Apply in an index that holds only what bears on `paths`: a whole one is slow to rewrite.

    Without `paths` there is one step, which may reach into submodules.
    """
    made = []
    patch, _, label = steps[0]
    reach = (paths_of([patch]), label) if paths is None else (paths, None)
    with files.scratch() as folder:
        index = folder / "index"
        seed, inner = submodules.entries_near(repo, listing, *reach)
        git.update_index(repo, index, seed)
        before = editing.index_lines(repo, index)
        for patch, change, label in steps:
            log.progress(f"Applying {label}")
            apply_change(repo, index, patch, change, label)
            after = editing.index_lines(repo, index)
            edits = editing.index_edits(before, after)
            step = editing.Step(edits, commit_message(patch, change), change.author)
            made.append(submodules.fold(repo, inner, step))
            before = after
    return editing.commit_steps(repo, parent, made, MAINTAINERS)


def paths_of(patches: Sequence[Patch]) -> set[str]:
    """All that the patches touch. One that git cannot read is reported when its turn comes."""
    found = {name for patch in patches for name in patch.test_files}
    usual = [p for p in patches if not p.listed.options and p.diff.startswith(b"diff --git")]
    with contextlib.suppress(Failure):  # One process reads all that are as git writes them.
        found |= touched_paths(b"".join(one.diff for one in usual), ("-p1",))
        read = {patch.path for patch in usual}
        patches = [patch for patch in patches if patch.path not in read]
    for patch in patches:
        with contextlib.suppress(Failure):
            found |= patch.paths
    return found


def chain_keys(base: str, patches: Sequence[Patch]) -> list[str]:
    keys = [base]
    for patch in patches:
        keys.append(files.digest(keys[-1], patch.key))
    return keys[1:]


def filename_trailer(patch: Patch) -> str:
    return (EXTRA_PREFIX if patch.extra else "") + patch.listed.name


def commit_message(patch: Patch, change: Change) -> str:
    body = trailers.without(change.body, [trailers.FILENAME])
    body = trailers.appended(body, trailers.FILENAME, filename_trailer(patch))
    return "\n\n".join(filter(None, [change.subject, body])) + "\n"


def apply_change(repo: Path, index: Path, patch: Patch, change: Change, label: str) -> None:
    """Put the change's diff and its `Test:` files into `index`."""
    if change.diff:
        _apply_diff(repo, index, patch, change.diff, label)
    tests = {
        name: git.Entry(git.FILE, git.write_blob(repo, patch.test_contents[name]))
        for name in patch.test_files
        if name in change.trailers.test_files and name.encode() + b"\n" not in change.diff
    }
    if tests:
        git.update_index(repo, index, tests)


def _apply_diff(repo: Path, index: Path, patch: Patch, diff: bytes, label: str) -> None:
    options = patch.listed.options
    if outside := re.search(rb"(?m)^--- .*\n\+\+\+ (/(?!dev/null)[^\t\n]*)", diff):
        if not options:
            raise Failure(
                f"{label} names {outside[1].decode(errors='replace')}, which is outside the tree"
            )
    result = editing.apply_to_index(repo, index, diff, options)
    if result.returncode == 0:
        return
    if patch.saved_with_crlf:
        if editing.apply_to_index(repo, index, _hunks_in_crlf(diff), options).returncode == 0:
            return
    printed = result.stderr.decode(errors="replace")
    reasons = [line.removeprefix("error: ") for line in printed.strip().splitlines()]
    if found := re.search(r"invalid path '(.*)'|'(.*)' is beyond a symbolic link", printed):
        raise Failure(f"{label} names {found[1] or found[2]}, which is outside the tree")
    if "No space left" in printed or "unable to" in printed or "Out of diskspace" in printed:
        raise Failure(f"git could not store {label}", *reasons[-3:])
    if found := re.search(r"patch failed: (.*)", printed):
        cause, reasons = f"{label} does not apply to {found[1]}", []
    elif found := re.search(r"error: (.*): (does not exist|already exists) in index", printed):
        cause, reasons = f"{label} does not apply to {found[1]}, which {found[2]}", []
    elif re.search("corrupt|No valid patches|without header|lacks filename|garbage", printed):
        raise Failure(f"{label} is not a valid patch", *reasons[:3])
    else:
        cause = f"{label} does not apply"
    if "-R" not in options and editing.is_applied(repo, index, diff, options):
        reasons = ["Its change is already there, so it can leave the series."]
    raise Conflict(patch, cause, *reasons[:3])


def _hunks_in_crlf(diff: bytes) -> bytes:
    """The diff as it was if its files had CRLF endings before an editor gave them to every line."""
    return re.sub(rb"(?m)^(?!--- |\+\+\+ )([-+ ].*)\n(?!\\)", rb"\1\r\n", diff)
