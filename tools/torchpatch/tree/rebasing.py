"""A rebase that is under way in a checkout, and how to undo it."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.errors import NOTHING_CHANGED, Failure
from torchpatch.git import editing, history
from torchpatch.git import rebasing as git_rebase
from torchpatch.series.mail import MAINTAINERS
from torchpatch.tree import state as states
from torchpatch.tree.move import MOVED, move, settled_state
from torchpatch.tree.state import State

KEPT_REF = states.OWN_REFS + "aborted"


@dataclass
class Rebasing:
    """The patch files and the pin change only when it ends."""

    onto: str
    pin: str | None
    """The text of the new base.toml."""
    head: str = ""
    """Where the checkout was."""
    extra: str | None = None
    skip: Sequence[str] = ()
    fork: str | None = None
    known: Sequence[dict[str, str]] = ()
    notes: dict[str, str] = field(default_factory=dict)
    """How each patch that did not simply merge was dealt with."""
    asked: str | None = None
    """ONTO as it was typed, or nothing; None in a record of the first format."""
    old_pin: str | None = None
    new_line: bool = False
    stopped: bool = True
    """Whether the user was ever asked to resolve a conflict."""

    def save(self, repo: Path) -> None:
        files.write_json(record_file(repo), dataclasses.asdict(self))


def record_file(repo: Path) -> Path:
    return states.folder(repo) / "rebase.json"


def running_file(repo: Path) -> Path:
    """Exists while git works for us. It lists the paths where git may leave untracked files."""
    return states.folder(repo) / "replaying.json"


def read_rebasing(repo: Path) -> Rebasing | None:
    """The rebase that is under way. The user may have ended git's part of it, either way."""
    if not (fields := files.read_json(record_file(repo))):
        return None
    record = Rebasing(**fields)
    if git_rebase.under_way(repo) and not record.stopped:
        return record
    steps = [why for _, why in history.head_moves(repo)]
    since = itertools.takewhile(
        lambda why: not why.startswith(f"{git_rebase.ACTION} (start)"), steps
    )
    in_place = git.resolve(repo, "HEAD") == record.head and not git_rebase.under_way(repo)
    if in_place and running_file(repo).exists():
        return record
    ended = any(why == MOVED or "(abort)" in why.partition(":")[0] for why in since)
    if ended or in_place:
        record_file(repo).unlink()
        return None
    record.stopped |= not any(why.startswith(git_rebase.ACTION) for why in steps[:1])
    return record


def idle_state(repo: Path) -> State | None:
    """The checkout's state, once nothing is half done there. The caller holds its lock."""
    state = settled_state(repo)
    if (record := read_rebasing(repo)) and not record.stopped:
        log.info("Undoing a rebase that was cut off")
        undo(repo, record)
        return states.read_state(repo)
    require_idle(repo)
    return state


def require_idle(repo: Path) -> None:
    if record := read_rebasing(repo):
        command = "the same `make line`" if record.new_line else "`make rebase`"
        raise Failure(
            f"{repo} is in the middle of a rebase",
            NOTHING_CHANGED,
            f"Run {command} with CONTINUE=1 to finish it, or with ABORT=1 to undo it.",
        )
    if operation := git.unfinished_operation(repo):
        raise Failure(
            f"{repo} is in the middle of `git {operation}`",
            NOTHING_CHANGED,
            f"Finish that, or undo it with: git {operation} --abort",
        )


def undo(repo: Path, record: Rebasing) -> None:
    leave_git(repo)
    head = git.resolve(repo, "HEAD")
    if head and head != record.head:
        state = states.read_state(repo) or State(record.head, record.head)
        move(repo, head, dataclasses.replace(state, moving_to=record.head))
    record_file(repo).unlink()
    running_file(repo).unlink(missing_ok=True)
    log.info(f"{repo} is back at {record.head[:12]}")


def leave_git(repo: Path) -> None:
    """End git's rebase at its last commit, however it was cut off, keeping a copy of the files."""
    running = files.read_json(running_file(repo))
    if running:
        git_rebase.break_locks(repo)
    strays = set(running.get("paths", ())).intersection(editing.untracked(repo))
    keep_copy(repo, strays)
    if git_rebase.under_way(repo):
        for name in strays:
            (repo / name).unlink()
            files.prune_empty_parents(repo / name, repo)
        git_rebase.leave(repo)


def keep_copy(repo: Path, ignored: Iterable[str] = ()) -> None:
    copy = git_rebase.copy_work(repo, list(ignored), MAINTAINERS)
    editing.set_ref(repo, KEPT_REF, copy, git_rebase.ACTION)
    log.info(f"The files as they were are kept as the commit {copy[:12]} ({KEPT_REF})")
