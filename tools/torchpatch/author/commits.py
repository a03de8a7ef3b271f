"""A checkout's commits, read as the changes that a patch file would hold."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from torchpatch import git
from torchpatch.series import trailers
from torchpatch.series.mail import MAINTAINERS, Change


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    parents: tuple[str, ...]
    author: git.Identity
    subject: str
    body: str
    """Without the trailer that names its file."""
    name: str | None
    """What that trailer says."""

    @property
    def parent(self) -> str:
        return self.parents[0]

    @property
    def label(self) -> str:
        return f"{self.id[:12]} ({self.subject})"

    def as_change(self, diff: bytes = b"") -> Change:
        return Change(self.author, self.subject, self.body, diff)


def read_commits(repo: Path, *revisions: str) -> list[Commit]:
    """The commits that `git log` lists for `revisions`, oldest first."""
    columns = "%H%n%T%n%P%n%an%n%ae%n%ad%n%B"
    options = ["-z", "--reverse", "--topo-order", "--date=raw", "--no-notes", "--no-mailmap"]
    printed = git.run(repo, "log", *options, f"--format={columns}", *revisions, "--").stdout
    return [_parse(record) for record in printed.decode(errors="replace").split("\0")[:-1]]


def _parse(record: str) -> Commit:
    oid, tree, parents, name, email, date, message = record.split("\n", 6)
    message = message.replace("\r\n", "\n")
    named = re.search(rf"(?m)^{trailers.FILENAME}:[ \t]*(\S.*?)[ \t]*$", message)
    subject, _, body = without_trailers(message, [trailers.FILENAME]).partition("\n\n")
    return Commit(
        oid,
        tree,
        tuple(parents.split()),
        git.Identity(name, email, date),
        " ".join(subject.split()),
        body.strip("\n"),
        named[1] if named else None,
    )


def without_trailers(text: str, keys: Iterable[str]) -> str:
    pattern = "|".join(map(re.escape, keys))
    return re.sub(rf"(?mi)^(?:{pattern}):.*\n?", "", text).strip("\n").rstrip()


def with_trailer(body: str, key: str, value: str) -> str:
    """Set a trailer, in its place if the body has it already."""
    line = f"{key}: {value}"
    replaced, found = re.subn(rf"(?mi)^{re.escape(key)}:.*$", lambda _: line, body, count=1)
    if found:
        return replaced
    last_paragraph = body.rpartition("\n\n")[2].splitlines()
    ends_in_trailers = all(re.match(r"[\w-]+: ", one) for one in last_paragraph)
    return (body + ("\n" if ends_in_trailers else "\n\n") + line).lstrip("\n")


def reword(repo: Path, commit: Commit, body: str, parent: str | None = None) -> Commit:
    """A copy of `commit` with another body. No ref moves."""
    if commit.name:
        body = with_trailer(body, trailers.FILENAME, commit.name)
    message = f"{commit.subject}\n\n{body}".rstrip().encode() + b"\n"
    parent = parent or commit.parent
    made = git.commit_tree(repo, commit.tree, parent, message, commit.author, MAINTAINERS)
    return read_commits(repo, "-1", made)[0]


def uncommitted(repo: Path, *, untracked: bool = True) -> list[str]:
    """The paths whose files or staged contents differ from HEAD."""
    options = ["--porcelain", "-z", "--no-renames", "--ignore-submodules=all"]
    printed = git.run(
        repo,
        "status",
        *options,
        f"--untracked-files={'all' if untracked else 'no'}",
        env={"GIT_OPTIONAL_LOCKS": "0"},
        user_config=True,
    ).stdout
    return [line[3:] for line in git.fields(printed)]


def some(names: Iterable[str], limit: int = 8) -> str:
    """A list that is short enough for a message."""
    listed = list(names)
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more
