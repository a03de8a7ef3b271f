"""Writes patch files, in a form that no git version or setting changes."""

import email.utils
import os
import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from torchpatch import git
from torchpatch.author.commits import Commit
from torchpatch.series.mail import Change

_DIFF_OPTIONS = (
    "-r", "--patch", "--binary", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color",
    "--diff-algorithm=myers", "--indent-heuristic", "--inter-hunk-context=0", f"-O{os.devnull}",
    "--src-prefix=a/", "--dst-prefix=b/", "--ignore-submodules=none", "--full-index",
)  # fmt: skip
# Blob ids change with every edit to a file. Only binary files and links need them.
_NEEDLESS_INDEX = re.compile(rb"(?m)^index \w+\.\.\w+(?: 100\d+)?\n(?!GIT binary patch)")
_ENDS_A_MESSAGE = re.compile(
    r"(?m)^(?=---(?:\s|$)|diff -|Index: |From \S+ .*\d:\d\d)"
    r"|\A(?=(?i:From|Subject|Date):|\[PATCH\])"
)
_MIME = (
    "MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: 8bit\n"
)


def diff_of(repo: Path, commit: Commit, leave_out: Iterable[str] = (), context: int = 3) -> bytes:
    paths = [f":(exclude,literal){path}" for path in leave_out]
    command = ["diff-tree", *_DIFF_OPTIONS, f"-U{context}", commit.parent, commit.tree, "--"]
    printed = git.run(repo, *command, *paths, config={"diff.suppressBlankEmpty": "false"}).stdout
    return _NEEDLESS_INDEX.sub(b"", printed)


def changed_lines(repo: Path, commit: Commit) -> list[bytes]:
    """What a commit does, apart from where in its files it does it."""
    lines = diff_of(repo, commit, context=0).splitlines()
    return [line for line in lines if not line.startswith((b"@@", b"--- ", b"+++ "))]


def mail_safe(body: str) -> str:
    """Indent the lines that `git am` would take for a header, or for the start of the diff."""
    return _ENDS_A_MESSAGE.sub(" ", body)


def render(changes: Iterable[Change]) -> bytes:
    return b"".join(_header(change).encode() + change.diff for change in changes)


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
