"""Splits a patch file into commits: a mailbox of one or more, or a plain diff."""

import email.utils
import re
from dataclasses import dataclass
from datetime import UTC

from torchpatch import git
from torchpatch.errors import Failure
from torchpatch.git.patches import Mail, read_mailbox
from torchpatch.series.trailers import Trailers

MAINTAINERS = git.Identity(
    "torchpatch maintainers", "maintainers@torchpatch.invalid", "946684800 +0000"
)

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
    if not data.endswith(b"\n"):
        data += b"\n"
    if not _MAIL_START.match(data):
        if re.match(rb".*From\W+[0-9a-f]{40}\W.*\nFrom: ", data):
            raise Failure("its first line, `From` and a commit id, is mangled", "Delete that line.")
        preamble, diff = _cut_at_diff(data)
        subject, _, body = preamble.decode(errors="replace").strip().partition("\n")
        if re.match(r"[\w-]+: |#", subject):
            subject, body = "", f"{subject}\n{body}"
        return [Change(MAINTAINERS, subject.strip() or fallback_subject, body.strip(), diff)]
    return [_change(mail, fallback_subject) for mail in read_mailbox(data)]


def _cut_at_diff(data: bytes) -> tuple[bytes, bytes]:
    found = _DIFF_START.search(data)
    return (data[: found.start()], data[found.start() :]) if found else (data, b"")


def _change(mail: Mail, fallback_subject: str) -> Change:
    headers = mail.headers
    author = git.Identity(
        headers.get("Author", "").strip(" .,:;<>\"'\\") and headers["Author"] or MAINTAINERS.name,
        headers.get("Email") or MAINTAINERS.email,
        _git_date(headers.get("Date", "")),
    )
    body = mail.body.decode(errors="replace").replace("\r\n", "\n")
    diff = _cut_at_diff(mail.rest)[1]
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
