"""Questions to git that change no repository."""

from collections.abc import Sequence
from pathlib import Path

from torchpatch import git


def blob(repo: Path, oid: str) -> bytes:
    return git.run(repo, "cat-file", "blob", oid).stdout


def blame(repo: Path, base: str, head: str, path: str, line: int) -> str:
    """The commit that wrote a line of `head`; `base` if none above it did."""
    words = ["blame", "--porcelain", f"-L{line},{line}", f"{base}..{head}", "--", path]
    return git.run(repo, *words, check=False).stdout[:40].decode() or base


def apply_to_file(folder: Path, path: str, diff: bytes, options: Sequence[str]) -> None:
    """Apply what `diff` does to `path`, if it can be, in a folder that is no work tree."""
    outside = {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
    git.run(folder, "apply", *options, f"--include={path}", stdin=diff, check=False, env=outside)
