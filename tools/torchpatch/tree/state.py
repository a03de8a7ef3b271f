"""What the tool last did to a checkout, kept in that work tree's git folder."""

import contextlib
import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git
from torchpatch.errors import Failure
from torchpatch.git import editing
from torchpatch.series import transaction
from torchpatch.source.base import Source
from torchpatch.source.checkout import locate
from torchpatch.tree.chain import Link

FORMAT = 1
OWN_REFS = "refs/worktree/torchpatch/"
APPLIED_REF = OWN_REFS + "applied"
"""Keeps the recorded commits from being collected."""


@dataclass(frozen=True)
class State:
    base: str
    head: str
    """The last commit that the patch files account for. All beyond it is the user's."""
    links: tuple[Link, ...] = ()
    """Where each patch ends. Empty when that has to be worked out again."""
    moving_from: str | None = None
    """Set while the work tree is on its way from this commit."""
    moving_to: str | None = None
    """Where to, if not to `head`."""
    branch: str | None = None
    """The branch that `head` was on."""
    computed: tuple[Link, ...] = ()
    """The chain that the last export proved, which is not the checkout's."""

    @property
    def commits(self) -> set[str]:
        return {self.head, *(link.commit for link in self.links)}

    @property
    def chain(self) -> tuple[Link, ...]:
        """The links that need not be computed again."""
        return self.links or self.computed

    def to_json(self) -> bytes:
        return json.dumps({"format": FORMAT} | vars(self), default=vars).encode() + b"\n"


@functools.cache
def folder(repo: Path) -> Path:
    return git.private_path(repo, "torchpatch")


def state_file(repo: Path) -> Path:
    return folder(repo) / "state.json"


@contextlib.contextmanager
def locked(repo: Path) -> Iterator[None]:
    with files.locked(repo, folder(repo) / "lock"):
        transaction.recover(folder(repo))
        yield


@contextlib.contextmanager
def holding(source: Source, *, to_make: bool = False) -> Iterator[Path]:
    """Have the checkout, if there is one, to this process alone. Read the series after this."""
    repo = locate(source)
    with contextlib.ExitStack() as stack:
        if to_make and repo == source.managed:
            stack.enter_context(files.locked(repo))
        if is_checkout(repo):
            stack.enter_context(locked(repo))
        yield repo


def is_checkout(path: Path) -> bool:
    return path.is_dir() and git.top_level(path) == path


def read_state(repo: Path) -> State | None:
    path = state_file(repo)
    if not path.exists():
        return None
    try:
        record = json.loads(path.read_bytes())
        if record.pop("format") > FORMAT:
            raise Failure(f"{repo} was patched by a later torchpatch", "Upgrade this one.")
        for key in ("links", "computed"):
            record[key] = tuple(Link(**link) for link in record.get(key, ()))
        return State(**record)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Failure(f"{path} is damaged", "Delete it and run this again.") from None


def write_state(repo: Path, state: State) -> None:
    files.write(state_file(repo), state.to_json())
    if state.moving_from is None and git.resolve(repo, APPLIED_REF) != state.head:
        # Only this tool takes that ref's lock, so one that is there was left by a kill.
        git.private_path(repo, APPLIED_REF + ".lock").unlink(missing_ok=True)
        editing.set_ref(repo, APPLIED_REF, state.head, "torchpatch")
