"""Decides which patches go upstream."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from torchpatch.errors import Failure
from torchpatch.series.load import Series, find_patch
from torchpatch.series.patch import Patch
from torchpatch.upstream.ghstack import REHEARSAL_HOST, Remote

_NOT_SENT = "Nothing was sent."


@dataclass(frozen=True)
class Selection:
    chosen: tuple[Patch, ...]
    left_out: dict[str, str]
    """Why, by name."""


def choose(series: Series, names: Sequence[str], remote: Remote) -> Selection:
    """The patches that `names` asks for, or else all that are meant for upstream."""
    asked = {find_patch(name, series.patches).path for name in names}
    present = {patch.name: patch for patch in series.patches}
    chosen, left_out = [], {}
    for patch in series.patches:
        if asked:
            reason = None if patch.path in asked else "not named in PATCH"
        else:
            reason = _reason_to_leave_out(patch)
        for name in patch.trailers.depends:
            # Upstream has a backport's behaviour already.
            if not reason and name in left_out and status_word(present[name]) != "Backport":
                if asked:
                    raise Failure(
                        f"{patch.name} depends on {name}, which upstream does not have",
                        _NOT_SENT,
                        "Name both in PATCH.",
                    )
                reason = f"depends on {name}"
        if reason:
            left_out[patch.name] = reason
        else:
            _check(patch, remote)
            chosen.append(patch)
    return Selection(tuple(chosen), left_out)


def status_word(patch: Patch) -> str:
    return re.split(r"\W", patch.trailers.status or "")[0].capitalize()


def _reason_to_leave_out(patch: Patch) -> str | None:
    status = status_word(patch)
    if patch.extra:
        return "from EXTRA"
    if status in ("Backport", "Inappropriate"):
        return status
    if status == "Submitted" and not patch.trailers.pull_requests:
        return "Submitted, by other means than ghstack"
    return None


def _check(patch: Patch, remote: Remote) -> None:
    if any("Pull Request resolved:" in change.body for change in patch.changes):
        raise Failure(
            f"{patch.name} has a `Pull Request resolved:` line, which marks a merged commit",
            _NOT_SENT,
            "If upstream has the change, set `Upstream-Status: Backport [url]`.",
            "If not, take that line out of the patch's message.",
        )
    real = [url for url in patch.trailers.pull_requests if REHEARSAL_HOST not in url]
    if real and remote.is_local:
        raise Failure(
            f"{patch.name} belongs to {real[0]}, which a rehearsal would make it forget",
            _NOT_SENT,
            "Leave it out with PATCH, or set REMOTE to the real repository.",
        )
