"""Questions to git about commits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import git


@dataclass(frozen=True)
class Logged:
    id: str
    tree: str
    parents: tuple[str, ...]
    author: git.Identity
    committed: str
    """The committer's date."""
    message: str


def between(repo: Path, base: str, head: str) -> list[Logged]:
    """The commits of `head` that `base` lacks, oldest first."""
    return _log(repo, "--reverse", "--topo-order", f"{base}..{head}")


def last(repo: Path, head: str, count: int = 1) -> list[Logged]:
    """That many commits, oldest first."""
    return _log(repo, "--reverse", "--topo-order", f"-{count}", head)


def each(repo: Path, ids: Sequence[str]) -> list[Logged]:
    return _log(repo, "--no-walk=unsorted", *ids) if ids else []


def roots(repo: Path, revision: str) -> list[Logged]:
    """The commits without parents that `revision`, if it exists, descends from."""
    return _log(repo, "--ignore-missing", "--max-parents=0", revision)


def unpublished(repo: Path, commit: str) -> Logged | None:
    """`commit`, if it is here and no remote branch or tag holds it."""
    found = _log(repo, "-1", "--ignore-missing", commit, "--not", "--remotes", "--tags")
    return found[0] if found else None


def last_message_matching(repo: Path, head: str, pattern: str) -> str:
    return "".join(one.message for one in _log(repo, "-1", "-E", f"--grep={pattern}", head))


def ever_saying(repo: Path, base: str, text: str) -> list[Logged]:
    """The commits beyond `base` with `text` in their message, from every reflog."""
    return _log(repo, "--reflog", "--fixed-strings", f"--grep={text}", "--not", base)


def touched_between(repo: Path, base: str, head: str) -> list[str]:
    """The paths that each commit from `base` to `head` changes."""
    listed = "".join(f"{commit.id}\n" for commit in between(repo, base, head))
    command = ["diff-tree", "--stdin", "-r", "-z", "--no-commit-id", "--no-renames", "--name-only"]
    return git.fields(git.run(repo, *command, stdin=listed.encode()).stdout)


def blame(repo: Path, base: str, head: str, path: str, line: int) -> str:
    """The commit that wrote a line of `head`; `base` if none above it did."""
    words = ["blame", "--porcelain", f"-L{line},{line}", f"{base}..{head}", "--", path]
    return git.run(repo, *words, check=False).stdout[:40].decode() or base


def refs_holding(repo: Path, commit: str, *patterns: str) -> list[str]:
    """The refs from which `commit` can be reached, apart from HEAD's own branch."""
    options = ["--format=%(HEAD)%(refname)", "--contains", commit]
    listed = git.text(repo, "for-each-ref", *options, *patterns).splitlines()
    return [line[1:] for line in listed if not line.startswith("*")]


def head_moves(repo: Path) -> list[tuple[str, str]]:
    """HEAD's reflog, newest first: where it went, and why."""
    listed = git.text(repo, "reflog", "--format=%H %gs", "HEAD", "--").splitlines()
    return [(line[:40], line[41:]) for line in listed]


def _log(repo: Path, *revisions: str) -> list[Logged]:
    options = ["-z", "--date=raw", "--no-notes", "--no-mailmap"]
    columns = "--format=%H%n%T%n%P%n%an%n%ae%n%ad%n%cd%n%B"
    printed = git.run(repo, "log", *options, columns, *revisions, "--").stdout
    rows = (one.split("\n", 7) for one in printed.decode(errors="replace").split("\0")[:-1])
    return [
        Logged(oid, tree, tuple(parents.split()), git.Identity(name, email, date), *rest)
        for oid, tree, parents, name, email, date, *rest in rows
    ]
