"""Decides which patches go upstream, and from which line."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch.errors import NOT_SENT, Failure
from torchpatch.series.load import Series, find_patch
from torchpatch.series.order import read_topics
from torchpatch.series.patch import Patch


@dataclass(frozen=True)
class Choice:
    chosen: tuple[Patch, ...]
    left_out: dict[str, str]
    """Why, by name."""


def topics(folders: Sequence[Path]) -> dict[str, Path]:
    """Each topic, with the first of `folders` that has it."""
    found: dict[str, Path] = {}
    for folder in folders:
        for topic in filter(None, read_topics(folder / "series")):
            found.setdefault(topic, folder)
    return found


def find_topic(words: str, known: Sequence[str]) -> str:
    """The heading that is `words`, or else the only one that holds them."""
    wanted = words.lstrip("# ").casefold()
    found = [one for one in known if one.casefold() == wanted]
    found = found or [one for one in known if wanted in one.casefold()]
    if len(found) != 1:
        raise Failure(
            f"TOPIC={words} names {'several topics' if found else 'no topic'}",
            "TOPIC is one of:",
            *(found or difflib.get_close_matches(words, known) or known),
        )
    return found[0]


def lists_all(folder: Path, names: Sequence[str]) -> bool:
    listed = [Path(one) for block in read_topics(folder / "series").values() for one in block]
    return all(any(Path(name).name in (one.name, one.stem) for one in listed) for name in names)


def choose_topic(series: Series, topic: str) -> Choice:
    """The topic's patches that are meant for upstream, with any others that they depend on."""
    listed = read_topics(series.folder / "series").get(topic, [])
    present = {patch.name: patch for patch in series.patches}
    reasons: dict[str, str | None] = {}
    for patch in series.patches:
        blocking = (one for one in _needs(patch, present) if reasons[one])
        reasons[patch.name] = _reason(patch) or next(
            (f"depends on {one}" for one in blocking), None
        )
    own = [one for one in series.patches if one.listed.name in listed and not one.extra]
    wanted: set[str] = set()
    for patch in reversed(series.patches):
        said = patch.trailers
        if patch.name in wanted or (patch in own and not reasons[patch.name]):
            if patch.name not in wanted and said.prepares and not said.tests:
                if wanted.isdisjoint(said.prepares):
                    reasons[patch.name] = "prepares nothing that is sent"
                    continue
            wanted |= {patch.name, *_needs(patch, present)}
        elif not reasons[patch.name] and wanted.intersection(said.prepares):
            wanted |= {patch.name, *_needs(patch, present)}
    chosen = tuple(one for one in series.patches if one.name in wanted)
    return Choice(chosen, {one.name: why for one in own if (why := reasons[one.name])})


def choose_named(series: Series, names: Sequence[str]) -> Choice:
    """These patches, whatever their status."""
    asked = {find_patch(name, series.patches).name for name in names}
    present = {patch.name: patch for patch in series.patches}
    chosen = tuple(patch for patch in series.patches if patch.name in asked)
    for patch in chosen:
        for name in {*_needs(patch, present)} - asked:
            cause = f"{patch.name} depends on {name}, which upstream does not have"
            raise Failure(cause, NOT_SENT, "Name both in PATCH.")
    return Choice(chosen, {})


def _needs(patch: Patch, present: dict[str, Patch]) -> list[str]:
    """Upstream has a backport's behaviour already."""
    named = (name for name in patch.trailers.depends if name in present)
    return [name for name in named if present[name].trailers.standing != "Backport"]


def _reason(patch: Patch) -> str | None:
    standing = patch.trailers.standing
    if patch.extra:
        return "from EXTRA"
    if standing == "Submitted" and not patch.trailers.pull_requests:
        return "Submitted, by other means than ghstack"
    return standing if standing in ("Backport", "Inappropriate") else None
