"""A checkout's commits, read as the changes that a patch file would hold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import git, log
from torchpatch.git import editing
from torchpatch.series import trailers
from torchpatch.series.mail import Change
from torchpatch.series.trailers import Trailers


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

    @property
    def trailers(self) -> Trailers:
        return Trailers(self.body)

    def as_change(self, diff: bytes = b"") -> Change:
        return Change(self.author, self.subject, self.body, diff)


def read_commits(repo: Path, *revisions: str) -> list[Commit]:
    """The commits that `git log` lists for `revisions`, oldest first."""
    return [_parse(one) for one in editing.log(repo, "--reverse", "--topo-order", *revisions)]


def read_each(repo: Path, ids: Sequence[str]) -> list[Commit]:
    return [_parse(one) for one in editing.log(repo, "--no-walk=unsorted", *ids)] if ids else []


def _parse(commit: editing.Logged) -> Commit:
    message = commit.message.replace("\r\n", "\n")
    name = next(iter(Trailers(message).values(trailers.FILENAME)), None)
    subject, _, body = trailers.without(message, [trailers.FILENAME]).lstrip().partition("\n\n")
    subject, body = " ".join(subject.split()), body.strip("\n")
    return Commit(commit.id, commit.tree, commit.parents, commit.author, subject, body, name)


def some(names: Iterable[str], limit: int = 8) -> str:
    """A list that is short enough for a message."""
    return ", ".join(log.first(list(names), limit))
