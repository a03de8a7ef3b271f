"""A checkout's commits, read as the changes that a patch file would hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch.git import history
from torchpatch.series import trailers
from torchpatch.series.mail import Change
from torchpatch.series.trailers import Trailers


@dataclass(frozen=True)
class Commit(history.Logged):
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


def read_commits(repo: Path, base: str, head: str) -> list[Commit]:
    """Oldest first."""
    return list(map(parse, history.between(repo, base, head)))


def read_each(repo: Path, ids: Sequence[str]) -> list[Commit]:
    return list(map(parse, history.each(repo, ids)))


def parse(commit: history.Logged) -> Commit:
    message = commit.message.replace("\r\n", "\n")
    subject, _, body = trailers.without(message, [trailers.FILENAME]).lstrip().partition("\n\n")
    subject, body, name = " ".join(subject.split()), body.strip("\n"), Trailers(message).filename
    return Commit(**vars(commit), subject=subject, body=body, name=name)
