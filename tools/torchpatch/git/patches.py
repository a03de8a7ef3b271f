"""What git can tell of a mailbox or a diff, without a repository."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import git


@dataclass(frozen=True)
class Mail:
    headers: dict[str, str]
    """Author, Email, Subject and Date, decoded, where the mail has them."""
    body: bytes
    rest: bytes
    """All from the line that ends the message."""


def read_mailbox(data: bytes) -> list[Mail]:
    with tempfile.TemporaryDirectory(prefix="torchpatch-") as name:
        folder = Path(name)
        mails = [data]
        if b"\nFrom " in data:
            git.run(folder, "mailsplit", "-b", "--keep-cr", "-o.", stdin=data)
            mails = [path.read_bytes() for path in sorted(folder.iterdir())]
        return [_read_mail(folder, mail) for mail in mails]


def _read_mail(folder: Path, mail: bytes) -> Mail:
    # -b drops [PATCH 1/2] from a subject and keeps [dynamo].
    options = ["-b", "--encoding=UTF-8", "--no-scissors", "--quoted-cr=nowarn"]
    printed = git.run(folder, "mailinfo", *options, "body", "rest", stdin=mail).stdout
    headers = dict(re.findall(r"^(\w+): (.*)$", printed.decode(errors="replace"), re.MULTILINE))
    return Mail(headers, (folder / "body").read_bytes(), (folder / "rest").read_bytes())


def touched_paths(diff: bytes, options: Sequence[str]) -> set[str]:
    """The files that `git apply` would change, under their old and their new names."""
    forward = [option for option in options if option != "-R"]
    return {
        line.split("\t", 2)[2]
        for direction in ([], ["-R"])
        for line in git.fields(_describe(diff, "--numstat", "-z", *forward, *direction))
    }


def created_paths(diff: bytes, options: Sequence[str]) -> set[str]:
    summary = _describe(diff, "--summary", *options).decode(errors="replace")
    return set(re.findall(r"(?m)^ create (?:mode \d+ )?(.*)$", summary))


def _describe(diff: bytes, *options: str) -> bytes:
    # In a subfolder of a repository, git would leave out the paths that are outside it.
    return git.run(Path("/"), "apply", *options, stdin=diff).stdout if diff else b""
