"""Replays commits on another base with git's own rebase, so that a conflict is an ordinary one.

Our list of picks is the truth, not git's. A pick leaves it only on purpose, so one that a kill or
a reset has lost is picked again.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from torchpatch import files, git, log, process
from torchpatch.author.commits import Commit, commits_above, read_each
from torchpatch.errors import NOTHING_CHANGED, Failure
from torchpatch.git import editing, history, rebasing
from torchpatch.series.mail import MAINTAINERS
from torchpatch.series.trailers import Trailers
from torchpatch.tree import state as states
from torchpatch.tree.obstacles import above
from torchpatch.tree.rebasing import keep_copy, leave_git, running_file

TAKEN = "upstream has it"
BY_REQUEST = "by request"
REMEMBERED = "merged with a remembered resolution"
RESOLVED = "conflict resolved"
_KINDS = {"13": "is not in the new base", "12": "is deleted by the patch", "23": "is added by both"}


class Stopped(Failure):
    """A commit conflicts, and the work tree has the markers."""

    def __init__(self, commit: Commit, conflicts: Sequence[str]) -> None:
        super().__init__(f"{commit.name} conflicts", *conflicts)
        self.commit = commit


class Replay:
    """`originals` are the picks as they began. `note` hears of each that does not simply merge."""

    def __init__(
        self, repo: Path, onto: str, originals: Sequence[str], note: Callable[[Commit, str], None]
    ) -> None:
        self.repo, self.onto, self.note = repo, onto, note
        self.originals = read_each(repo, originals)
        self._file = states.folder(repo) / "todo"

    @property
    def todo(self) -> list[Commit]:
        return read_each(self.repo, re.findall(r"pick (\w+)", self._file.read_text()))

    def keep(self, picks: Iterable[Commit]) -> None:
        files.write(self._file, ("".join(f"pick {one.id}\n" for one in picks) or "noop\n").encode())

    def plan(self, picks: Sequence[Commit]) -> None:
        """Record what `run` is to do."""
        require_clean(self.repo)
        self.keep(picks)
        self._mark_running()

    def run(self) -> list[Commit]:
        """Go on from wherever things stand to the end, and return the commits."""
        if running_file(self.repo).exists():
            if rebasing.under_way(self.repo):
                log.info("Starting again: the last run was cut off")
                leave_git(self.repo)
            self._begin()
        elif rebasing.under_way(self.repo):
            self._resume()
        if self._catch_up():
            self._begin()
        commits = commits_above(self.repo, self.onto)
        taken = [one for one in commits if self._is_taken(one, self._changed(one))]
        for commit in taken:
            self.note(commit, TAKEN)
        if taken:
            self.plan([one for one in commits if one not in taken])
            self._begin()
        require_clean(self.repo)
        return commits_above(self.repo, self.onto)

    def drop(self) -> None:
        """Give up the pick that conflicts. `run` goes on from there."""
        commit = self._stopped_at()
        if commit is None or running_file(self.repo).exists():
            raise Failure("the rebase has not stopped at a patch", "Go on with CONTINUE=1")
        own = {*self._changed(commit), *rebasing.unmerged(self.repo)}
        if others := sorted({*rebasing.unstaged(self.repo)} - own):
            raise Failure(
                f"dropping {commit.name} would undo your edits to {log.some(others)}",
                NOTHING_CHANGED,
                "Copy them elsewhere, and undo them here with `git restore`.",
            )
        keep_copy(self.repo)
        self._skip(commit, BY_REQUEST)

    def _begin(self) -> None:
        require_clean(self.repo)
        self._mark_running()
        self._drive(rebasing.begin(self.repo, self.onto, self._file, MAINTAINERS))

    def _resume(self) -> None:
        """Go on with the user's resolution."""
        repo, commit = self.repo, self._stopped_at()
        if conflicts := self._conflicts():
            advice = "Edit each file, then `git add` it, or `git rm` it."
            raise Failure(f"{repo} still has conflicts", *conflicts, advice)
        if marked := rebasing.with_markers(repo, staged := rebasing.staged(repo)):
            advice = "Edit them out, then `git add` the files again."
            raise Failure(f"conflict markers are left in {log.some(marked)}", advice)
        if edits := log.some(rebasing.unstaged(repo)):
            raise Failure(f"edits to {edits} are not staged", "`git add` them, or undo them.")
        if commit:
            self.note(commit, RESOLVED)
            if staged:
                rebasing.commit_resolution(repo, MAINTAINERS)
        missing = self._catch_up()
        self._mark_running()
        if commit in missing:
            log.info(f"Nothing of {commit and commit.name} was staged, so it is picked again")
            leave_git(repo)
            self._begin()
        else:
            self._drive(rebasing.go_on(repo, MAINTAINERS))

    def _skip(self, commit: Commit, why: str) -> None:
        self.note(commit, why)
        self._catch_up()
        self._mark_running()
        self.keep(one for one in self.todo if one.id != commit.id)
        self._drive(rebasing.go_on(self.repo, MAINTAINERS, skip=True))

    def _drive(self, result: process.Result) -> None:
        """Go on past every stop that needs no person."""
        repo = self.repo
        while result.returncode:
            commit = self._stopped_at()
            left = {*rebasing.unmerged(repo), *rebasing.staged(repo)}
            # A merge that a full disk cut short leaves nothing too, and that is no verdict.
            merged = b"CONFLICT" in result.stdout and (
                left or b"previous resolution" in result.stderr
            )
            if commit is None or result.returncode != 1 or not merged:
                said = process.tail(result.stderr, 8)
                raise Failure(f"git could not go on in {repo}", said, "Try again with CONTINUE=1")
            if self._is_taken(commit, left) or self._has_landed(commit):
                return self._skip(commit, TAKEN)
            if conflicts := self._conflicts():
                running_file(repo).unlink()
                raise Stopped(commit, conflicts)
            self.note(commit, REMEMBERED)
            rebasing.commit_resolution(repo, MAINTAINERS)
            result = rebasing.go_on(repo, MAINTAINERS)
        running_file(repo).unlink()

    def _catch_up(self) -> list[Commit]:
        """Put HEAD's commits in the place of their picks, and return the picks that have none."""
        todo, listed = self.todo, commits_above(self.repo, self.onto)
        names, unmatched = [pick.name for pick in todo], list(listed)
        missing, place = [], 0
        for pick in todo:
            alone = pick.name and names.count(pick.name) == 1
            same = (one for one in unmatched if one.name == pick.name)
            if found := next((one for one in same if alone or one.subject == pick.subject), None):
                unmatched.remove(found)
                place = max(place, listed.index(found) + 1)
            else:
                missing.append(pick)
                listed.insert(place, pick)
                place += 1
        self.keep(listed)
        return missing

    def _mark_running(self) -> None:
        """git overwrites an ignored file without a word, so look first."""
        arriving = {
            path
            for old, new in [("HEAD", self.onto), *((one.parent, one.tree) for one in self.todo)]
            for path, (_, entry) in git.differences(self.repo, old, new).items()
            if entry and entry.mode != git.SUBMODULE
        }
        needed = arriving.union(*map(above, arriving))
        others = editing.untracked(self.repo)
        if found := [one for one in others if one in needed or not arriving.isdisjoint(above(one))]:
            raise Failure(
                f"the rebase would overwrite files that git does not track: {log.some(found)}",
                f"Move them out of {self.repo}, and run this again.",
            )
        files.write_json(running_file(self.repo), {"paths": sorted(arriving)})

    def _stopped_at(self) -> Commit | None:
        found = rebasing.stopped_at(self.repo)
        return read_each(self.repo, [found])[0] if found else None

    def _conflicts(self) -> list[str]:
        stages = rebasing.unmerged(self.repo).items()
        return [f"{path} {_KINDS.get(found, 'is changed by both')}" for path, found in stages]

    def _changed(self, commit: Commit) -> set[str]:
        return set(git.differences(self.repo, commit.parent, commit.tree))

    def _is_taken(self, commit: Commit, left: set[str]) -> bool:
        """Whether all that is left of a change to PyTorch is its `Test:` files."""
        if not left <= (tests := set(commit.trailers.test_files)):
            return False
        originals = (one for one in self.originals if one.name == commit.name)
        return not left or any(not self._changed(one) <= tests for one in originals)

    def _has_landed(self, commit: Commit) -> bool:
        """Whether upstream's last word on the commit's own pull request was to merge it."""
        said = commit.trailers
        status = said.status if said.standing == "Submitted" else ""
        urls = re.findall(r"https://\S+/pull/\d+", " ".join([status or "", *said.pull_requests]))
        if not urls:
            return False
        word = history.last_message_matching(self.repo, self.onto, f"{urls[-1]}([^0-9]|$)")
        return urls[-1] in Trailers(word).merged_from


def require_clean(repo: Path) -> None:
    if edits := editing.uncommitted(repo, everything=False):
        raise Failure(
            f"{repo} has uncommitted edits: {log.some(edits)}",
            NOTHING_CHANGED,
            "Move them aside (git stash), or commit them and run: make export",
        )
