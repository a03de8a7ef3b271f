"""A checkout's commits, read as the changes that a patch file would hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import git
from torchpatch.errors import NOTHING_WRITTEN, Failure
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


def commits_above(repo: Path, base: str) -> list[Commit]:
    """The commits from `base` to HEAD, which must be a line of finished ones."""
    if not git.is_ancestor(repo, base, "HEAD"):
        raise Failure(
            f"{repo} is not on {base[:12]}, the base that the series was applied to",
            NOTHING_WRITTEN,
            "Go back to the patched branch. To change the base, use: make rebase",
        )
    commits = read_commits(repo, base, "HEAD")
    for commit in commits:
        if len(commit.parents) != 1:
            problem, advice = "is a merge", f"Make the history a line: git rebase {base[:12]}"
        elif re.match(r"(fixup|squash|amend)! ", commit.subject):
            problem, advice = "is a fixup", f"Fold it in: git rebase -i --autosquash {base[:12]}"
        else:
            continue
        raise Failure(f"the commit {commit.label} {problem}", NOTHING_WRITTEN, advice)
    return commits
