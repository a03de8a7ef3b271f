"""Writes patch files, in a form that no git version or setting changes."""

import email.utils
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from torchpatch import git
from torchpatch.author.commits import Commit
from torchpatch.git import editing
from torchpatch.series.mail import Change
from torchpatch.series.patch import MAX_PATCH_BYTES, Patch
from torchpatch.series.text import read_bytes
from torchpatch.tree import submodules

# Blob ids change with every edit to a file. Only binary files and links need them.
_NEEDLESS_INDEX = re.compile(rb"(?m)^index \w+\.\.\w+(?: 100\d+)?\n(?!GIT binary patch)")
_ENDS_A_MESSAGE = re.compile(
    r"(?m)^(?=---(?:\s|$)|diff -|Index: |From \S+ .*\d:\d\d)"
    r"|\A(?=(?i:From|Subject|Date):|\[PATCH\])"
)
_DIFFSTAT = re.compile(
    rb"(?m)^ (?:\S.* \| +(?:\d|Bin)|\d+ files? changed|(?:create|delete) mode |mode change "
    rb"|(?:rename|copy) .* \(\d+%\)$).*\n"
)
_MIME = (
    "MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: 8bit\n"
)


def diff_of(repo: Path, commit: Commit, leave_out: Iterable[str] = (), context: int = 3) -> bytes:
    return _NEEDLESS_INDEX.sub(b"", _diff(repo, commit.parent, commit.tree, leave_out, context, ""))


def _diff(repo: Path, old: str, new: str, leave_out: Iterable[str], context: int, at: str) -> bytes:
    inner = list(submodules.edited(repo, git.differences(repo, old, new)))
    own = editing.diff(repo, old, new, [*leave_out, *(name for name, _, _ in inner)], context, at)
    return own + b"".join(
        _diff(repo / name, was, now, (), context, f"{at}{name}/") for name, was, now in inner
    )


def changed_lines(repo: Path, commit: Commit) -> list[bytes]:
    """What a commit does, apart from where in its files it does it."""
    lines = diff_of(repo, commit, context=0).splitlines()
    return [line for line in lines if not line.startswith((b"@@", b"--- ", b"+++ "))]


def mail_safe(body: str) -> str:
    """Indent the lines that `git am` would take for a header, or for the start of the diff."""
    return _ENDS_A_MESSAGE.sub(" ", body)


def render(changes: Iterable[Change], old: Patch | None = None) -> bytes:
    """A file of `changes`, with the notes and the line endings of the one that it replaces."""
    notes = iter(_notes(old) if old else ())
    data = b"".join(_header(one).encode() + next(notes, b"") + one.diff for one in changes)
    crlf = old and old.saved_with_crlf and b"\r" not in data
    return data.replace(b"\n", b"\r\n") if crlf else data


def _notes(patch: Patch) -> Iterator[bytes]:
    """What each mail has between its `---` and its diff, less the diffstat."""
    rest = read_bytes(patch.path, MAX_PATCH_BYTES)
    rest = rest.replace(b"\r\n", b"\n") if patch.saved_with_crlf else rest
    for change in patch.changes:
        head, found, rest = rest.partition(change.diff) if change.diff else (rest, b"", b"")
        mail = re.split(rb"(?m)^From \S+ .*\d:\d\d", head)[-1]
        text = _DIFFSTAT.sub(b"", mail.partition(b"\n---\n")[2]).strip(b"\n")
        yield text + b"\n\n" if text and found == change.diff else b""


def _header(change: Change) -> str:
    author = change.author
    seconds, zone = author.date.split()
    moment = datetime.fromtimestamp(int(seconds), datetime.strptime(zone, "%z").tzinfo)
    date = email.utils.format_datetime(moment).replace(", 0", ", ", 1)
    name = author.name
    if re.search(r'[][()<>@,:;".\\]', name):
        name = f'"{email.utils.quote(name)}"'
    body = mail_safe(change.body) + "\n" if change.body else ""
    return (
        f"From {'0' * 40} Mon Sep 17 00:00:00 2001\n"
        f"From: {name} <{author.email}>\n"
        f"Date: {date}\n"
        f"Subject: {change.subject}\n"
        f"{'' if (name + change.subject + body).isascii() else _MIME}"
        f"\n{body}---\n"
    )


def file_stem(subject: str) -> str:
    """`[dynamo] Trace into _helper` gives `dynamo-trace-into-helper`."""
    words = "-".join(re.findall(r"[a-z0-9]+", subject.lower().replace("'", "")))
    return (words if len(words) <= 60 else words[:61].rpartition("-")[0]) or "change"
