"""What the tool last did to a checkout, kept in that work tree's git folder."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git
from torchpatch.errors import Failure
from torchpatch.tree.chain import Link

FORMAT = 1
APPLIED_REF = "refs/worktree/torchpatch/applied"
"""Keeps the recorded commits from being collected."""


@dataclass(frozen=True)
class State:
    base: str
    head: str
    """The last commit that the patch files account for. All beyond it is the user's."""
    links: tuple[Link, ...] = ()
    """Where each patch ends. Empty when that has to be worked out again."""
    moving_from: str | None = None
    """Set while the work tree is on its way from this commit to `head`."""


def folder(repo: Path) -> Path:
    return git.private_path(repo, "torchpatch")


@contextlib.contextmanager
def locked(repo: Path) -> Iterator[None]:
    with files.locked(folder(repo) / "lock", str(repo)):
        yield


def read_state(repo: Path) -> State | None:
    path = folder(repo) / "state.json"
    if not path.exists():
        return None
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise Failure(f"{repo} was patched by a later torchpatch", "Upgrade this one.")
        links = tuple(Link(**link) for link in record["links"])
        return State(record["base"], record["head"], links, record["moving_from"])
    except (ValueError, KeyError, TypeError):
        raise Failure(f"{path} is damaged", "Delete it and run this again.") from None


def write_state(repo: Path, state: State) -> None:
    files.write_json(folder(repo) / "state.json", {"format": FORMAT} | dataclasses.asdict(state))
    if state.moving_from is None and git.resolve(repo, APPLIED_REF) != state.head:
        # Only this tool takes that ref's lock, so one that is there was left by a kill.
        git.private_path(repo, APPLIED_REF + ".lock").unlink(missing_ok=True)
        git.run(repo, "update-ref", APPLIED_REF, state.head)
