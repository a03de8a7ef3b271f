"""What git can tell of a mailbox or a diff, without a repository."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git

# Headers in which git would decode, unfold, unquote and drop nothing, as ours are written.
_PLAIN_HEADERS = re.compile(
    rb"From [0-9a-f]{40} Mon Sep 17 00:00:00 2001\n"
    rb"From: (?P<Author>\w[\w -]{0,58}\w) <(?P<Email>[\w.+-]+@[\w.-]+)>\n"
    rb"Date: (?P<Date>\w[\w ,:+-]*\w)\n"
    rb"Subject: (?P<Subject>[ -~]*[!-~])\n\n"
)
_NOT_PLAIN = re.compile(rb"  |=\?|PATCH|(?:Subject: |\] ?)(?:[Rr][Ee])?:")
_BODY_END = re.compile(rb"(?m)^(?:---|diff -|Index: )")
_NOT_PLAIN_BODY = re.compile(rb"(?i)\A(?:\s|>?From|Subject:|Date:|\[PATCH)|[\0\r]")


@dataclass(frozen=True)
class Mail:
    headers: dict[str, str]
    """Author, Email, Subject and Date, decoded, where the mail has them."""
    body: bytes
    rest: bytes
    """All from the line that ends the message."""


def read_mailbox(data: bytes) -> list[Mail]:
    """Starting git costs more than all else in reading a series, so a plain mail is spared it."""
    if plain := _plain_mail(data):
        return [plain]
    with files.scratch() as folder:
        mails = [data]
        if b"\nFrom " in data:
            git.run(folder, "mailsplit", "-b", "--keep-cr", "-o.", stdin=data)
            mails = [path.read_bytes() for path in sorted(folder.iterdir())]
        return [_read_mail(folder, mail) for mail in mails]


def _plain_mail(data: bytes) -> Mail | None:
    """What git would say of `data`, if that is one mail which only has to be cut in three."""
    head = _PLAIN_HEADERS.match(data)
    end = head and _BODY_END.search(data, head.end())
    if not (head and end) or b"\nFrom " in data or _NOT_PLAIN.search(head[0]):
        return None
    body, rest = data[head.end() : end.start()], data[end.start() :]
    if _NOT_PLAIN_BODY.search(body) or not rest.startswith(b"---\n"):
        return None
    return Mail({name: value.decode() for name, value in head.groupdict().items()}, body, rest)


def _read_mail(folder: Path, mail: bytes) -> Mail:
    # -b drops [PATCH 1/2] from a subject and keeps [dynamo].
    options = ["-b", "--encoding=UTF-8", "--no-scissors", "--quoted-cr=nowarn"]
    printed = git.run(folder, "mailinfo", *options, "body", "rest", stdin=mail).stdout
    headers = dict(re.findall(r"^(\w+): (.*)$", printed.decode(errors="replace"), re.MULTILINE))
    return Mail(headers, (folder / "body").read_bytes(), (folder / "rest").read_bytes())


@functools.cache  # Most patches are in several lines.
def touched_paths(diff: bytes, options: tuple[str, ...]) -> frozenset[str]:
    """The files that `git apply` would change, under their old and their new names."""
    forward = [option for option in options if option != "-R"]
    return frozenset(
        line.split("\t", 2)[2]
        for direction in ([], ["-R"])
        for line in git.fields(_describe(diff, "--numstat", "-z", *forward, *direction))
    )


def created_paths(diff: bytes, options: Sequence[str]) -> set[str]:
    summary = _describe(diff, "--summary", *options).decode(errors="replace")
    return set(re.findall(r"(?m)^ create (?:mode \d+ )?(.*)$", summary))


def apply_to_file(folder: Path, path: str, diff: bytes, options: Sequence[str]) -> None:
    """Apply what `diff` does to `path`, if it can be, in a folder that is no work tree."""
    outside = {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
    git.run(folder, "apply", *options, f"--include={path}", stdin=diff, check=False, env=outside)


def excluding(path: str) -> str:
    """The option that makes `git apply` pass over one file."""
    return "--exclude=" + re.sub(r"[][*?\\]", r"\\\g<0>", path)


def _describe(diff: bytes, *options: str) -> bytes:
    # In a subfolder of a repository, git would leave out the paths that are outside it.
    return git.run(Path("/"), "apply", *options, stdin=diff).stdout if diff else b""
