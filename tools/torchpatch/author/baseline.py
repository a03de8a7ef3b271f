"""What the patch files and the commits were when they last agreed.

With it, export tells a dropped commit from a patch that was never applied, and an amended
commit from a file that has changed since.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files
from torchpatch.series.patch import Patch
from torchpatch.tree import state as states
from torchpatch.tree.chain import filename_trailer
from torchpatch.tree.state import State

OUTDATED = ""


@dataclass(frozen=True)
class Known:
    name: str
    """As in a commit's trailer."""
    commit: str
    key: str
    """The patch's key at that time, or OUTDATED if all we know is that it was another."""


def by_name(patches: Sequence[Patch]) -> dict[str, Patch]:
    return {filename_trailer(patch): patch for patch in patches}


def read_baseline(repo: Path, state: State, patches: Mapping[str, Patch]) -> list[Known]:
    if not state.links:
        record = files.read_json(_path(repo))
        return [Known(**one) for one in record["known"]] if record.get("head") == state.head else []
    known = []
    previous_keys = [state.base, *(link.key for link in state.links)]
    for link, previous in zip(state.links, previous_keys, strict=False):
        key = patches[link.name].key if link.name in patches else OUTDATED
        same = files.digest(previous, key) == link.key
        known.append(Known(link.name, link.commit, key if same else OUTDATED))
    return known


def baseline_files(repo: Path, state: State, known: Sequence[Known]) -> dict[Path, bytes | None]:
    """The records that the patch files account for `state.head`, so that apply may leave it."""
    record = {"head": state.head, "known": list(map(vars, known))}
    return {_path(repo): json.dumps(record).encode(), states.state_file(repo): state.to_json()}


def _path(repo: Path) -> Path:
    return states.folder(repo) / "exported.json"
