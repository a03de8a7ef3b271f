"""Splits a patch file into commits: a mailbox of one or more, or a plain diff."""

import email.utils
import re
import tempfile
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path

from torchpatch import git
from torchpatch.series.trailers import Trailers

MAINTAINERS = git.Identity(
    "torchpatch maintainers", "maintainers@torchpatch.invalid", "946684800 +0000"
)

_SEPARATOR = b"From " + b"0" * 40 + b" Mon Sep 17 00:00:00 2001\n"
_MAIL_START = re.compile(
    rb"From \S+ +\w{3} \w{3} |(?:[\w-]+:.*\n(?:[ \t].*\n)*)*?(?:From|Subject):", re.IGNORECASE
)
_DIFF_START = re.compile(rb"^(?:diff -|Index: |--- .*\n\+\+\+ )", re.MULTILINE)


@dataclass(frozen=True)
class Change:
    """What becomes one commit."""

    author: git.Identity
    subject: str
    body: str
    diff: bytes
    """Empty if the change has none."""

    @property
    def trailers(self) -> Trailers:
        return Trailers(self.body)


def split(data: bytes, fallback_subject: str) -> list[Change]:
    data = data.lstrip(b"\r\n")
    # Pasting can mangle a mailbox's first line, which says nothing that matters.
    data = re.sub(rb"\A.*From\W+[0-9a-f]{40}\W.*\n(?=From: )", _SEPARATOR, data)
    if not data.endswith(b"\n"):
        data += b"\n"
    if not _MAIL_START.match(data):
        preamble, diff = _cut_at_diff(data)
        subject, _, body = preamble.decode(errors="replace").strip().partition("\n")
        if re.match(r"[\w-]+: |#", subject):
            subject, body = "", f"{subject}\n{body}"
        return [Change(MAINTAINERS, subject.strip() or fallback_subject, body.strip(), diff)]
    with tempfile.TemporaryDirectory(prefix="torchpatch-") as name:
        folder = Path(name)
        mails = [data]
        if b"\nFrom " in data:
            git.run(folder, "mailsplit", "-b", "--keep-cr", "-o.", stdin=data)
            mails = [path.read_bytes() for path in sorted(folder.iterdir())]
        return [_read_mail(folder, mail, fallback_subject) for mail in mails]


def _cut_at_diff(data: bytes) -> tuple[bytes, bytes]:
    found = _DIFF_START.search(data)
    return (data[: found.start()], data[found.start() :]) if found else (data, b"")


def _read_mail(folder: Path, mail: bytes, fallback_subject: str) -> Change:
    # -b drops [PATCH 1/2] from a subject and keeps [dynamo].
    options = ["-b", "--encoding=UTF-8", "--no-scissors", "--quoted-cr=nowarn"]
    printed = git.run(folder, "mailinfo", *options, "body", "diff", stdin=mail).stdout
    headers = dict(re.findall(r"^(\w+): (.*)$", printed.decode(errors="replace"), re.MULTILINE))
    author = git.Identity(
        headers.get("Author", "").strip(" .,:;<>\"'\\") and headers["Author"] or MAINTAINERS.name,
        headers.get("Email") or MAINTAINERS.email,
        _git_date(headers.get("Date", "")),
    )
    body = (folder / "body").read_bytes().decode(errors="replace").replace("\r\n", "\n")
    diff = _cut_at_diff((folder / "diff").read_bytes())[1]
    return Change(
        author, headers.get("Subject") or fallback_subject, body.strip("\n").rstrip(), diff
    )


def _git_date(header: str) -> str:
    try:
        moment = email.utils.parsedate_to_datetime(header)
    except ValueError:
        return MAINTAINERS.date
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    return f"{max(int(moment.timestamp()), 0)} {moment:%z}"
