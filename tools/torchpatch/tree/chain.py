"""Computes the series' commits in an index of its own, touching no file and no ref."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git, log, process
from torchpatch.errors import Failure
from torchpatch.series import trailers
from torchpatch.series.mail import MAINTAINERS, Change
from torchpatch.series.patch import Patch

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
    repo: Path, base: str, patches: Sequence[Patch], known: Sequence[Link] = ()
) -> list[Link]:
    """One link a patch. Those in `known` are reused for as long as their keys match."""
    keys = chain_keys(base, patches)
    links: list[Link] = []
    for link, key in zip(known, keys, strict=False):
        if link.key != key:
            break
        links.append(link)
    if links and not git.resolve(repo, links[-1].commit):
        links = []
    if len(links) == len(patches):
        return links
    parent = links[-1].commit if links else base
    with git.temporary_index(repo, parent) as index:
        for number, patch in enumerate(patches[len(links) :], len(links)):
            log.progress(f"Applying {patch.name} ({number + 1} of {len(patches)})")
            for change in patch.changes:
                apply_change(
                    repo, index, patch, change, f"{patch.name} ({number + 1} of {len(patches)})"
                )
                tree = git.text(repo, "write-tree", index=index)
                message = commit_message(patch, change)
                parent = git.commit_tree(repo, tree, parent, message, change.author, MAINTAINERS)
            links.append(Link(filename_trailer(patch), keys[number], parent))
    return links


def chain_keys(base: str, patches: Sequence[Patch]) -> list[str]:
    keys = [base]
    for patch in patches:
        keys.append(files.digest(keys[-1], patch.key))
    return keys[1:]


def filename_trailer(patch: Patch) -> str:
    return (EXTRA_PREFIX if patch.extra else "") + patch.listed.name


def commit_message(patch: Patch, change: Change) -> bytes:
    body = trailers.without(change.body, [trailers.FILENAME])
    body = trailers.appended(body, trailers.FILENAME, filename_trailer(patch))
    text = "\n\n".join(filter(None, [change.subject, body]))
    return text.encode(errors="surrogateescape") + b"\n"


def apply_change(repo: Path, index: Path, patch: Patch, change: Change, label: str) -> None:
    """Put the change's diff and its `Test:` files into `index`."""
    if change.diff:
        _apply_diff(repo, index, patch, change.diff, label)
    tests = {
        name: git.Entry(git.FILE, git.write_blob(repo, file.read_bytes()))
        for name, file in patch.test_files.items()
        if name in change.trailers.test_files and name.encode() + b"\n" not in change.diff
    }
    if tests:
        git.update_index(repo, index, tests)


def _apply_diff(repo: Path, index: Path, patch: Patch, diff: bytes, label: str) -> None:
    def attempt(data: bytes, *more: str) -> process.Result:
        options = [*patch.listed.options, *more]
        return git.run(repo, "apply", "--cached", *options, stdin=data, index=index, check=False)

    if outside := re.search(rb"(?m)^--- .*\n\+\+\+ (/(?!dev/null)[^\t\n]*)", diff):
        if not patch.listed.options:
            raise Failure(
                f"{label} names {outside[1].decode(errors='replace')}, which is outside the tree"
            )
    result = attempt(diff)
    if result.returncode and patch.saved_with_crlf and not attempt(_hunks_in_crlf(diff)).returncode:
        return
    if result.returncode == 0:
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
    if "-R" not in patch.listed.options and not attempt(diff, "--check", "-R").returncode:
        reasons = ["Its change is already there, so it can leave the series."]
    raise Conflict(patch, cause, *reasons[:3])


def _hunks_in_crlf(diff: bytes) -> bytes:
    """The diff as it was if its files had CRLF endings before an editor gave them to every line."""
    return re.sub(rb"(?m)^(?!--- |\+\+\+ )([-+ ].*)\n(?!\\)", rb"\1\r\n", diff)
