"""Carries the series to a new pin, or past a patch that no longer applies.

The merging happens in the checkout. The patch files and base.toml change once, at the end.
"""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from torchpatch import files, git, log
from torchpatch.author import export, replay, target, work
from torchpatch.author.baseline import Known, by_name, read_baseline
from torchpatch.author.commits import Commit, read_commits, reword, some
from torchpatch.author.picks import make_picks
from torchpatch.author.plan import Choices, Plan
from torchpatch.author.work import Rebasing
from torchpatch.errors import Failure
from torchpatch.series.load import Series
from torchpatch.series.mail import MAINTAINERS
from torchpatch.settings import Settings
from torchpatch.source import remote
from torchpatch.source.checkout import Checkout, locate, open_checkout
from torchpatch.tree import state as states
from torchpatch.tree.apply import apply, keep_fork
from torchpatch.tree.chain import Conflict, build_chain
from torchpatch.tree.move import settled_state
from torchpatch.tree.state import State

BEFORE_REF = "refs/worktree/torchpatch/before-rebase"
ABORTED_REF = "refs/worktree/torchpatch/aborted"
_NEXT_STEPS = (
    "Then go on: make rebase CONTINUE=1",
    "To drop this patch: make rebase DROP=1. To undo it all: make rebase ABORT=1",
)


@dataclass(frozen=True)
class Rebased:
    plan: Plan
    outcomes: dict[str, str]
    """What became of each patch, in words."""


def start(settings: Settings, onto: str | None) -> Rebased | None:
    """None if there was nothing to merge."""
    series = settings.selection.load()
    pinned = open_checkout(dataclasses.replace(settings, base=None).source, series.pin)
    repo = pinned.path
    with states.locked(repo):
        work.require_settled(repo)
        state = settled_state(repo)
        work.require_exported(settings, repo, state)
        moved, pin_text = series, None
        if onto:
            pin, pin_text = target.new_pin(settings, series, pinned, onto)
            moved = dataclasses.replace(series, pin=pin)
        checkout = keep_fork(settings.base, open_checkout(settings.source, moved.pin), state)
        new_base = checkout.base.commit
        if moved.pin == series.pin and _applies(repo, new_base, series, state):
            log.info("Every patch applies: there is nothing to merge")
            apply(settings.selection, settings.source)
            return None
        replay.require_clean(repo)
        _require_ours(settings, pinned, state, new_base)
        _warn_of_losses(moved, checkout)
        earlier = read_baseline(repo, state, by_name(series.patches)) if state else []
        written_on = state.base if state and not onto else pinned.base.commit
        picks = make_picks(repo, written_on, series.patches, earlier)
        known = [
            Known(name, picks[name][-1], one.key) for name, one in by_name(series.patches).items()
        ]
        record = Rebasing(
            head=git.text(repo, "rev-parse", "HEAD"),
            onto=new_base,
            pin=pin_text,
            extra=str(settings.extra) if settings.extra else None,
            skip=list(settings.skip),
            fork=settings.base and new_base,
            known=[dataclasses.asdict(one) for one in known],
            notes={},
        )
        git.run(repo, "update-ref", BEFORE_REF, record.head)
        session = _Session(settings, repo, record)
        with session.stops_explained():
            replay.begin(
                repo, new_base, [one for ids in picks.values() for one in ids], session.note
            )
            return session.finish()


def proceed(settings: Settings, *, drop: bool) -> Rebased:
    with _resumed(settings) as session, session.stops_explained():
        repo, commit = session.repo, replay.stopped_at(session.repo)
        if drop:
            if commit is None:
                raise Failure(
                    "the rebase has not stopped at a patch", "Run: make rebase CONTINUE=1"
                )
            session.note(commit, "by request")
            replay.skip(repo, session.note)
        elif git.unfinished_operation(repo):
            if commit:
                session.note(commit, "conflict resolved")
            replay.resume(repo, session.note)
        return session.finish()


def abort(settings: Settings) -> None:
    with _resumed(settings) as session:
        repo, head = session.repo, session.record.head
        tree, message = git.snapshot(repo), b"An aborted rebase\n"
        kept = git.commit_tree(repo, tree, "HEAD", message, MAINTAINERS, MAINTAINERS)
        git.run(repo, "update-ref", ABORTED_REF, kept)
        if git.unfinished_operation(repo):
            replay.abort(repo)
        git.run(repo, "reset", "--quiet", "--keep", head, user_config=True)
        work.rebase_record(repo).unlink()
        log.info(f"{repo} is back at {head[:12]}; the work so far is kept as {ABORTED_REF}")


@contextlib.contextmanager
def _resumed(settings: Settings) -> Iterator["_Session"]:
    repo = locate(settings.source)
    idle = Failure(f"no `make rebase` is under way in {repo}", "Set LINE as when you began it.")
    if not work.is_checkout(repo):
        raise idle
    with states.locked(repo):
        if (record := work.read_rebasing(repo)) is None:
            raise idle
        yield _Session(settings, repo, record)


class _Session:
    def __init__(self, settings: Settings, repo: Path, record: Rebasing) -> None:
        extra = Path(record.extra) if record.extra else None
        self.settings = dataclasses.replace(
            settings, extra=extra, skip=tuple(record.skip), base=record.fork
        )
        self.repo, self.record = repo, record
        self.known = {one["name"]: Known(**one) for one in record.known}
        self._save()

    def note(self, commit: Commit, how: str) -> None:
        self.record.notes[commit.name or commit.subject] = how
        self._save()

    def _save(self) -> None:
        files.write_json(work.rebase_record(self.repo), dataclasses.asdict(self.record))

    @contextlib.contextmanager
    def stops_explained(self) -> Iterator[None]:
        try:
            yield
        except replay.Stopped as stop:
            names = list(self.known)
            name = stop.commit.name or stop.commit.subject
            place = f" ({names.index(name) + 1} of {len(names)})" if name in names else ""
            statuses = stop.commit.as_change().trailers.values("Upstream-Status")
            raise Failure(
                f"{name}{place} conflicts",
                *stop.advice,
                *(f"The new base may have it: {one}" for one in statuses if "http" in one),
                f"Resolve that in {self.repo}, and `git add` the files.",
                *_NEXT_STEPS,
            ) from None

    def finish(self) -> Rebased:
        repo, record, settings = self.repo, self.record, self.settings
        replay.require_clean(repo)
        commits = work.commits_above(repo, record.onto)
        needed = [one.id for one in commits if not self._is_taken(one)]
        if len(needed) < len(commits):
            replay.begin(repo, record.onto, needed, self.note)
            commits = work.commits_above(repo, record.onto)
        series = work.whole_series(settings)
        gone = self.known.keys() - {one.name for one in commits}
        commits = [_without_dependencies(repo, one, gone) for one in commits]
        choices = Choices(settings.extra, unshare=True)
        plan = Plan(repo, series, commits, list(self.known.values()), choices)
        export.save(settings, plan, record.onto)
        if record.pin:
            files.write(series.folder / "base.toml", record.pin.encode(errors="surrogateescape"))
        work.rebase_record(repo).unlink()
        if apply(settings.selection, settings.source).checkout.managed:
            remote.update_submodules(settings.cache, repo)
        return Rebased(plan, self._outcomes(plan))

    def _is_taken(self, commit: Commit) -> bool:
        known = self.known.get(commit.name or "")
        if known is None:
            return False
        original = read_commits(self.repo, "-1", known.commit)[0]
        return replay.adds_only_its_tests(self.repo, commit, original)

    def _outcomes(self, plan: Plan) -> dict[str, str]:
        outcomes = dict.fromkeys(self.known, "")
        for one in plan.outcomes:
            note = self.record.notes.get(one.name)
            if one.change == "dropped":
                note = f"dropped: {note if note == 'by request' else replay.TAKEN}"
            outcomes[one.name] = note or {"amended": "merged and refreshed"}.get(
                one.change, one.change
            )
        return outcomes


def _without_dependencies(repo: Path, commit: Commit, gone: set[str]) -> Commit:
    """The commit without the `Depends:` on patches that have left the series."""
    names = {PurePosixPath(name).name for name in gone}

    def shortened(line: re.Match[str]) -> str:
        listed = re.findall(r"[^,\s]+", line[1])
        kept = [one for one in listed if PurePosixPath(one).name not in names]
        if kept != listed:
            log.info(f"{commit.name} no longer depends on {some(sorted({*listed} - {*kept}))}")
        return line[0] if kept == listed else f"Depends: {' '.join(kept)}\n" if kept else ""

    body = re.sub(r"(?mi)^Depends:(.*)\n?", shortened, commit.body)
    return commit if body == commit.body else reword(repo, commit, body.rstrip())


def _applies(repo: Path, base: str, series: Series, state: State | None) -> bool:
    try:
        build_chain(repo, base, series.patches, state.links if state else ())
    except Conflict:
        return False
    return True


def _require_ours(settings: Settings, pinned: Checkout, state: State | None, onto: str) -> None:
    """Refuse to take HEAD off commits that are not the series', or onto some that are."""
    repo, pin = pinned.path, pinned.base.commit
    if not settings.base and read_commits(repo, "-1", onto)[0].name:
        raise Failure(f"{onto[:12]} is a commit of the series", "Set ONTO to one of PyTorch's own.")
    fork = state.base if state and not settings.base and not pinned.managed else pin
    if fork != pin and git.is_ancestor(repo, pin, fork) and not git.is_ancestor(repo, fork, onto):
        raise Failure(
            f"{repo} was patched on {fork[:12]}, which is above the pin",
            f"To stay on it, set BASE={fork[:12]}.",
            f"To leave it, first run `git checkout {pin[:12]}` there, and make apply.",
        )
    head = git.text(repo, "rev-parse", "HEAD")
    on_series = state and git.is_ancestor(repo, state.base, head)
    never_patched = pinned.managed and state is None
    if not (on_series or never_patched or head == pin or git.is_ancestor(repo, head, onto)):
        raise Failure(
            f"wrong base: {repo} is at {head[:12]}, which is neither the pin nor the series",
            "Nothing was changed.",
            f"To start from the pin: git checkout {pin[:12]}",
        )


def _warn_of_losses(series: Series, checkout: Checkout) -> None:
    if series.skipped:
        log.warn(f"SKIP keeps these out of the rebase: {some(one.name for one in series.skipped)}")
    compiled = [one.name for one in series.patches if not one.python_only]
    if compiled and checkout.base.origin == "wheel":
        log.warn(f"a wheel has only Python files, so these cannot be carried: {some(compiled)}")
