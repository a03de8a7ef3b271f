"""Works out what an export would write, touching nothing."""

import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from torchpatch import git
from torchpatch.author import listing, match, render, sharing
from torchpatch.author.baseline import Known, by_name
from torchpatch.author.commits import Commit
from torchpatch.author.match import Group, is_extra
from torchpatch.errors import NOTHING_WRITTEN, Failure
from torchpatch.series import trailers
from torchpatch.series.load import Series, test_roots
from torchpatch.series.order import PATCH_SUFFIXES, Listed
from torchpatch.series.patch import Patch, read_patch
from torchpatch.tree.chain import EXTRA_PREFIX
from torchpatch.tree.state import APPLIED_REF


@dataclass(frozen=True)
class Choices:
    extra: Path | None = None
    to_line: bool = False
    """New commits go to the line although EXTRA is set."""
    unshare: bool = False
    """A changed patch that other lines list becomes this line's own copy."""
    force: bool = False
    rebasing: bool = False
    """A patch that is dropped is upstream's now, so others may go on without it."""


@dataclass(frozen=True)
class Outcome:
    """What happens to one patch."""

    name: str
    change: str
    """added, amended, dropped, unchanged, or outdated: its file has moved on without it."""
    commits: tuple[Commit, ...] = ()
    path: Path | None = None
    listed: Listed | None = None
    tests: Mapping[str, Path] = field(default_factory=dict)
    reworded: bool = False
    """Whether its file lacks a dropped patch's name, which its commit still has."""

    @property
    def final_name(self) -> str:
        prefix = EXTRA_PREFIX if is_extra(self.name) else ""
        return prefix + self.listed.name if self.listed else self.name


class Plan:
    """The files that make a series give `commits`. None in `writes` deletes a file."""

    def __init__(
        self,
        repo: Path,
        series: Series,
        commits: Sequence[Commit],
        known: Sequence[Known],
        choices: Choices,
    ) -> None:
        self.repo, self.series, self.choices = repo, series, choices
        self.patches = by_name(series.patches)
        self.known = {one.name: one for one in known}
        self.writes: dict[Path, bytes | None] = {}
        self._handed: dict[Path, dict[Path, str]] = {}
        groups = match.group_commits(repo, commits, self.patches, known)
        self._taken = {self._path(group.name) for group in groups if group.name}
        present = [self._named(one, groups) for one in groups]
        gone = [name for name in self.known if name in self.patches and name not in present]
        staying = {*present, *self.patches} - {*gone}
        self.gone = {PurePosixPath(name).name for name in gone}
        self.gone -= {PurePosixPath(name).name for name in staying}
        self.outcomes = list(map(self._place, present, (one.commits for one in groups)))
        self.reordered = [name for name in present if name in self.known] != [
            name for name in self.known if name in present
        ]
        self.outcomes += map(self._drop, gone)
        self._remove_unused()
        for extra in (False, True) if choices.extra else (False,):
            self._relist(extra)

    @functools.cached_property
    def other_users(self) -> dict[Path, list[Path]]:
        return sharing.other_users(self.series)

    def having(self, *changes: str) -> list[Outcome]:
        return [one for one in self.outcomes if one.change in changes]

    def folder(self, name: str) -> Path:
        if not is_extra(name):
            return self.series.folder
        if self.choices.extra is None:
            raise Failure(
                f"the checkout has {name.removeprefix(EXTRA_PREFIX)} from an EXTRA folder",
                NOTHING_WRITTEN,
                "Set EXTRA to that folder, as for `make apply`.",
            )
        return self.choices.extra

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self.folder(name) / name.removeprefix(EXTRA_PREFIX)))

    def _named(self, group: Group, groups: Sequence[Group]) -> str:
        """A new commit is private if EXTRA is set and no patch of the line's is above it."""
        if group.name:
            return group.name
        commit = group.commits[0]
        above = groups[groups.index(group) + 1 :]
        private = not any(one.name and not is_extra(one.name) for one in above)
        if commit.name:
            private = is_extra(commit.name)
        prefix = EXTRA_PREFIX if self.choices.extra and private and not self.choices.to_line else ""
        return self._free_name(prefix + render.file_stem(commit.subject))

    def _free_name(self, stem: str) -> str:
        names = (f"{stem}{f'-{number}' * (number > 1)}.patch" for number in itertools.count(1))
        used = {path.name for path in self._taken} | {one.name for one in self.series.patches}
        name = next(
            one
            for one in names
            if self._path(one).name not in used and not self._path(one).exists()
        )
        self._taken.add(self._path(name))
        return name

    def _place(self, name: str, commits: tuple[Commit, ...]) -> Outcome:
        patch, known = self.patches.get(name), self.known.get(name)
        outdated = known and not (patch and patch.key == known.key)
        if known and outdated and match.untouched(self.repo, commits, known):
            return Outcome(name, "outdated", commits)
        outdated = outdated and not self.choices.force
        reworded = tuple(map(self._without_gone, commits))
        if reworded != commits and not outdated:
            elsewhere = bool(patch and patch.path.parent != self.folder(name))
            outcome = self._rewrite(
                name, reworded, patch, unshare=self.choices.unshare or elsewhere
            )
            return dataclasses.replace(outcome, reworded=True)
        candidate = patch or self._unlisted(name)
        if candidate:
            same = known and known.commit == commits[-1].id and known.key == candidate.key
            tests = {} if same else match.tests_if_it_gives(self.repo, candidate, commits)
            if tests is not None and not (outdated and (tests or not patch)):
                for test, entry in tests.items():
                    self._write(candidate.test_files[test], git.read_blob(self.repo, entry.oid))
                change = "added" if not patch else "amended" if tests else "unchanged"
                return Outcome(
                    name, change, commits, candidate.path, candidate.listed, candidate.test_files
                )
        if outdated or (candidate and not known and not self.choices.force):
            raise self._clash(name, f"the commit {commits[-1].label} differs too")
        return self._rewrite(name, commits, patch, unshare=self.choices.unshare)

    def _without_gone(self, commit: Commit) -> Commit:
        needed = self.gone.intersection(commit.trailers.depends) and not self.choices.rebasing
        body = trailers.without_patches(commit.body, self.gone)
        return commit if needed else dataclasses.replace(commit, body=body)

    def _unlisted(self, name: str) -> Patch | None:
        """The file of a name that a commit asks for, if there is one already."""
        folder, path = self.folder(name), self._path(name)
        relative = name.removeprefix(EXTRA_PREFIX)
        if (
            path.suffix not in PATCH_SUFFIXES
            or path.parent.parent != folder.parent
            and not path.is_relative_to(folder)
            or os.path.isabs(relative)
            or any(path == one.path for one in self.series.patches)
        ):
            raise Failure(
                f"`{trailers.FILENAME}: {name}` cannot name a new patch file",
                NOTHING_WRITTEN,
                f"Write NAME.patch, ../common/NAME.patch or {EXTRA_PREFIX}NAME.patch.",
            )
        extra = is_extra(name)
        roots = test_roots(folder, extra=extra)
        return read_patch(folder, Listed(relative), roots, extra=extra) if path.exists() else None

    def _rewrite(
        self, name: str, commits: tuple[Commit, ...], old: Patch | None, *, unshare: bool
    ) -> Outcome:
        target = name
        if unshare and old and old.path in self.other_users:
            prefix = EXTRA_PREFIX if old.extra else ""
            own = self._path(prefix + old.name)
            if own != old.path:
                target = self._free_name(prefix + own.stem) if own.exists() else prefix + old.name
        changes = []
        tests: dict[str, Path] = {}
        for commit in commits:
            apart = self._tests_apart(name, commit, old)
            change = commit.as_change(render.diff_of(self.repo, commit, apart))
            dated = old and dataclasses.replace(commit.author, date=old.changes[0].author.date)
            if old and dated == old.changes[0].author and len(commits) == 1:
                change = dataclasses.replace(change, author=old.changes[0].author)
            changes.append(change)
            tests |= apart
        path = self._path(target)
        self._write(path, render.render(changes, old))
        if unshare and old and old.path in self.writes and old.path in self.other_users:
            self._hand_over(old)
        changed = any(one in self.writes for one in (path, *tests.values()))
        kind = "added" if not old else "amended" if changed else "unchanged"
        return Outcome(name, kind, commits, path, Listed(target.removeprefix(EXTRA_PREFIX)), tests)

    def _hand_over(self, patch: Patch) -> None:
        """Give the other lines copies of a file of this line's, under the name that they know."""
        for folder in self.other_users.pop(patch.path):
            if (copy := folder / patch.name).exists():
                raise Failure(f"{copy} is in the way of a copy of {patch.path}", NOTHING_WRITTEN)
            self.writes[copy] = patch.path.read_bytes()
            self._handed.setdefault(folder, {})[patch.path] = patch.name
            self.writes[folder / "series"] = listing.renamed(folder, self._handed[folder])

    def _tests_apart(self, name: str, commit: Commit, old: Patch | None) -> dict[str, Path]:
        """Write the `Test:` files that the commit adds, which live outside its patch."""
        root = test_roots(self.folder(name), extra=is_extra(name))[0]
        ours = [self.patches[one] for one in self.known if one in self.patches]
        owned = {file for patch in ours for file in patch.test_files.values()}
        named, found = commit.trailers.test_files, {}
        for test, (was, new) in git.differences(self.repo, commit.parent, commit.tree).items():
            if was or not new or new.mode != git.FILE or test not in named:
                continue
            python = re.fullmatch(r"\S+\.py", test) and PurePosixPath(test).parts[0] == "test"
            if not (old and test in old.test_files) and (not python or (old and test in old.paths)):
                continue
            file = old and old.test_files.get(test) or root / test
            data = git.read_blob(self.repo, new.oid)
            if file.exists() and file not in owned and file.read_bytes() != data:
                raise Failure(
                    f"the commit {commit.label} adds {test}, but {file} is another test",
                    NOTHING_WRITTEN,
                    "Give the test another name.",
                )
            self._write(file, data)
            found[test] = file
        return found

    def _drop(self, name: str) -> Outcome:
        patch = self.patches[name]
        if patch.key != self.known[name].key and not self.choices.force:
            raise self._clash(name, "its commit was dropped")
        return Outcome(name, "dropped", (), patch.path)

    def _remove_unused(self) -> None:
        """Delete the files of ours that no patch of any line needs any longer."""
        replaced = {one.name: one for one in self.having("amended", "dropped")}
        before: set[Path] = set()
        after = {
            file for one in self.outcomes if one.listed for file in (one.path, *one.tests.values())
        }
        for name, patch in self.patches.items():
            (before if name in replaced else after).update([patch.path, *patch.test_files.values()])
        for path in sorted(before - after):
            if path not in self.other_users:
                self.writes[path] = None

    def _relist(self, extra: bool) -> None:
        def names(listed: Sequence[str]) -> list[str]:
            return [one.removeprefix(EXTRA_PREFIX) for one in listed if is_extra(one) == extra]

        kept = [one for one in self.outcomes if one.listed or one.name in self.patches]
        rewritten = {
            one.name.removeprefix(EXTRA_PREFIX): one.listed.name
            for one in kept
            if one.listed and one.path in self.writes and is_extra(one.name) == extra
        }
        folder = self.folder(EXTRA_PREFIX if extra else "")
        before = names([name for name in self.known if name in self.patches])
        after = names([one.name for one in kept if one.commits])
        if (text := listing.relist(folder, before, after, rewritten)) is not None:
            self._write(folder / "series", text)

    def _clash(self, name: str, detail: str) -> Failure:
        if self.choices.rebasing:
            return Failure(
                f"{self._path(name)} or its test has changed since the rebase began, and {detail}",
                NOTHING_WRITTEN,
                "Undo that edit and go on with CONTINUE=1, or start again after ABORT=1.",
            )
        return Failure(
            f"{self._path(name)} or its test is not what was last applied, and {detail}",
            NOTHING_WRITTEN,
            f"To keep both: git branch my-work && git reset --keep {APPLIED_REF}",
            "Then run `make apply`, and bring your change over from my-work.",
            "To let the checkout win: make export FORCE=1",
        )

    def _write(self, path: Path, data: bytes) -> None:
        if not path.is_file() or path.read_bytes() != data:
            self.writes[path] = data
