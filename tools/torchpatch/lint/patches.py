"""What PyTorch's linters find in each patch that they did not find before it."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments, files, git, log
from torchpatch.errors import Failure
from torchpatch.git import history
from torchpatch.lint import lintrunner
from torchpatch.lint.findings import Finding, Findings, introduced
from torchpatch.lint.lintrunner import CONFIG, WHOLE_PROGRAM, Scratch
from torchpatch.lint.records import label
from torchpatch.series.load import Series
from torchpatch.series.patch import Patch
from torchpatch.series.pin import Pin
from torchpatch.source.base import Source
from torchpatch.source.checkout import open_checkout
from torchpatch.tree import state
from torchpatch.tree.apply import compute

Entries = Mapping[str, git.Entry]
Version = tuple[str, git.Entry]
_CONFIGURATION = (".", "pyproject.toml", "mypy", "tools/linter/")
_OF_ONE_RELEASE = ("PYFMT", "CLANGFORMAT", *WHOLE_PROGRAM)


@dataclass(frozen=True)
class _Step:
    patch: Patch
    commit: str
    changes: Mapping[str, tuple[git.Entry | None, git.Entry | None]]

    @property
    def written(self) -> list[Version]:
        return [
            (path, new) for path, (_, new) in self.changes.items() if _is_file(path, new) and new
        ]


def check_patches(
    source: Source,
    series: Series,
    chosen: Sequence[Patch],
    skip: Collection[str],
    lender: tuple[Source, Pin] | None,
) -> tuple[Findings, list[str]]:
    """The findings by patch, and notes on what was not run. The checkout is not moved.

    `lender` gives its linters' configuration to a source that has none.
    """
    checkout = open_checkout(source, series.pin)
    repo, base = checkout.path, checkout.base.commit
    commits = compute(series, checkout, state.read_state(repo)).commits
    steps = [
        _Step(patch, commit, git.differences(repo, parent, commit))
        for patch, (parent, commit) in zip(series.patches, itertools.pairwise(commits), strict=True)
    ]
    entries, repositories = git.list_tree(repo, commits[-1]), {"": repo}
    left_out = dict(lintrunner.LEFT_OUT) | dict.fromkeys(skip, "SKIP_LINTERS says so")
    notes = []
    if not (linters := _usable_linters(repo, entries)):
        if not lender or lender[1] == series.pin:
            return {}, [f"lintrunner was not run: the source has no {CONFIG} that it can use."]
        other = open_checkout(*lender)
        lent = git.list_tree(other.path, other.base.commit).items()
        entries = {p: one for p, one in entries.items() if not p.startswith(_CONFIGURATION)}
        entries |= {p: one for p, one in lent if p.startswith(_CONFIGURATION)}
        repositories |= dict.fromkeys(_CONFIGURATION, other.path)
        linters = _usable_linters(other.path, entries)
        left_out |= dict.fromkeys(_OF_ONE_RELEASE, "their verdicts hold for one release only")
        notes.append(f"{series.line} was linted with the configuration of {lender[1].version}.")
    if unknown := sorted(set(skip) - set(linters)):
        raise Failure(f"there is no linter {unknown[0]}", f"The linters are: {' '.join(linters)}")
    for reason in dict.fromkeys(left_out.values()):
        if codes := [code for code in linters if left_out.get(code) == reason]:
            notes.append(f"Left out {', '.join(codes)}: {reason}.")

    folder = source.cache.lint(series.line)
    taken = [code for code in linters if code not in left_out]
    wanted = [step for step in steps if step.patch in chosen]
    with source.cache.locked(folder):
        linter = _Linter(Scratch(source.cache, folder, repositories), entries, taken)
        found = linter.by_file(wanted)
        for patch, finding in linter.whole_program(repo, base, steps, wanted):
            found.setdefault(patch.path, []).append(finding)
    log.info(f"Ran {len(taken)} of PyTorch's linters on {log.count(len(wanted), 'patch')}")
    return {label(series, one): found[one.path] for one in chosen if found.get(one.path)}, notes


class _Linter:
    def __init__(self, scratch: Scratch, entries: Entries, linters: Sequence[str]) -> None:
        self.scratch = scratch
        self.entries = dict(entries)
        self.local = [code for code in linters if code not in WHOLE_PROGRAM]
        self.whole = [code for code in linters if code in WHOLE_PROGRAM]
        self.key = files.digest(
            *(one.oid for path, one in entries.items() if path.startswith(_CONFIGURATION)),
            environments.pins("linters").read_bytes(),
            Path(lintrunner.__file__).read_bytes(),
        )

    def by_file(self, steps: Sequence[_Step]) -> dict[Path, list[Finding]]:
        """Each patch's own version of each file is linted, since each must pass alone."""
        after = self._lint_versions(version for step in steps for version in step.written)
        earlier = {
            (path, new): (path, old)
            for step in steps
            for path, new in step.written
            if after[path, new] and (old := step.changes[path][0])
        }
        before = self._lint_versions(earlier.values())
        return {
            step.patch.path: list(
                dict.fromkeys(
                    finding
                    for version in step.written
                    for finding in introduced(
                        before[earlier[version]] if version in earlier else [], after[version]
                    )
                )
            )
            for step in steps
        }

    def _lint_versions(self, versions: Iterable[Version]) -> dict[Version, list[Finding]]:
        known = {one: self._recall(repr(one), *self.local) for one in versions}
        results = {one: found or [] for one, found in known.items()}
        pending = [one for one, found in known.items() if found is None and self.local]
        # One run takes a version of every file, so there are as many as a file has versions.
        while batch := dict(reversed(pending)):
            log.info(f"Linting {log.count(len(batch), 'file')} of {len(pending)} left")
            self.scratch.hold(self.entries | batch)
            found = self.scratch.lint(list(batch), self.local)
            for version in batch.items():
                pending.remove(version)
                results[version] = [
                    one for one in found if one.path == version[0] or one.path not in batch
                ]
                self._remember(results[version], repr(version), *self.local)
            if unplaced := [one for one in found if one.broken and one.path not in batch]:
                raise Failure(f"PyTorch's linter {unplaced[0].linter} failed", unplaced[0].message)
        return results

    def whole_program(
        self, repo: Path, base: str, steps: Sequence[_Step], wanted: Sequence[_Step]
    ) -> list[tuple[Patch, Finding]]:
        """Check types at the end of the series, and give each new error to its line's patch."""
        paths = sorted(
            {path for step in wanted for path, _ in step.written if path.endswith((".py", ".pyi"))}
        )
        if not (self.whole and paths):
            return []
        found = self._check_types(self.entries, paths, "at the end of the series")
        if found and not any(one.broken for one in found):
            found = introduced(
                self._check_types(git.list_tree(repo, base), paths, "unpatched"), found
            )
        return [(_author(repo, base, steps, one) or wanted[-1].patch, one) for one in found]

    def _check_types(self, entries: Entries, paths: Sequence[str], where: str) -> list[Finding]:
        paths = [path for path in paths if path in entries]
        key = (repr(entries), *paths, *self.whole)
        if (found := self._recall(*key)) is None:
            log.info(f"Checking types {where}")
            self.scratch.hold(entries)
            self.scratch.generate_stubs(entries)
            found = self.scratch.lint(paths, self.whole) if paths else []
            self._remember(found, *key)
        return found

    def _record(self, *key: str) -> Path:
        return self.scratch.folder / "results" / f"{files.digest(self.key, *key)[:32]}.json"

    def _recall(self, *key: str) -> list[Finding] | None:
        found = files.read_json(self._record(*key)).get("findings")
        return None if found is None else [Finding(**one) for one in found]

    def _remember(self, found: Sequence[Finding], *key: str) -> None:
        if not any(one.broken for one in found):
            files.write_json(self._record(*key), {"findings": list(map(dataclasses.asdict, found))})


def _author(repo: Path, base: str, steps: Sequence[_Step], finding: Finding) -> Patch | None:
    """The patch that wrote the line, or else the last to touch the file."""
    touching = [step for step in steps if finding.path in step.changes]
    if touching and finding.line:
        commit = history.blame(repo, base, steps[-1].commit, finding.path, finding.line)
        if commit != base:
            return next(one for one in touching if git.is_ancestor(repo, commit, one.commit)).patch
    return touching[-1].patch if touching else None


def _is_file(path: str, entry: git.Entry | None) -> bool:
    modes = (git.FILE, git.EXECUTABLE)
    return bool(entry and entry.mode in modes and not path.startswith("third_party/"))


def _usable_linters(repo: Path, entries: Entries) -> list[str]:
    """None where the configuration is missing, or installs its linters as it runs them."""
    if CONFIG not in entries:
        return []
    commands = lintrunner.configured_linters(git.read_blob(repo, entries[CONFIG].oid))
    return [] if any(words[:1] == ["uv"] for words in commands.values()) else list(commands)
