"""What in a commit a test's result can depend on, and the commit's tests as files."""

import functools
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from torchpatch import files, git
from torchpatch.series.patch import needs_no_compiler
from torchpatch.tree import disk

Changes = dict[str, git.Entry | None]


class Content:
    """Describes commits by how they differ from the base, so that messages count for nothing."""

    def __init__(self, repo: Path, base: str, test_files: Iterable[str]) -> None:
        self.repo = repo
        self.base = base
        self.base_tree = git.tree_of(repo, base)
        self.test_files = frozenset(test_files)
        self.changes = functools.cache(self._changes)
        self.text = functools.cache(self._text)

    def _changes(self, commit: str) -> Changes:
        differences = git.differences(self.repo, self.base, commit)
        return {path: new for path, (_, new) in differences.items()}

    def _text(self, oid: str) -> bytes:
        return git.run(self.repo, "cat-file", "blob", oid).stdout

    @functools.cached_property
    def base_tests(self) -> dict[str, git.Entry]:
        listed = git.list_tree(self.repo, self.base)
        return {path: entry for path, entry in listed.items() if self.is_test(path)}

    def is_test(self, path: str) -> bool:
        return path.startswith("test/") or path in self.test_files

    def test_entry(self, commit: str, path: str) -> git.Entry | None:
        return self.changes(commit).get(path, self.base_tests.get(path))

    def needs_compiler(self, commit: str) -> bool:
        return not all(self.is_test(one) or needs_no_compiler(one) for one in self.changes(commit))

    def code_key(self, commit: str) -> str:
        """Stands for the PyTorch that `commit` builds."""
        return self._key(
            commit,
            lambda path: (
                not (
                    self.is_test(path) or path.startswith("docs/") or path.endswith((".md", ".rst"))
                )
            ),
        )

    def header_key(self, commit: str) -> str:
        """Stands for the headers of that PyTorch, the generated ones included."""
        return self._key(
            commit, lambda path: not (needs_no_compiler(path) or path.endswith((".cpp", ".cu")))
        )

    def tests_key(self, commit: str, file: str) -> str:
        """Stands for `file` and for all among the tests that it could import or read."""
        changes = self.changes(commit)
        others = {path for path in changes if self.is_test(path) and _is_test_module(path)}
        others.discard(file)
        reading = [file]
        while reading:
            entry = self.test_entry(commit, reading.pop())
            text = self.text(entry.oid) if entry and others else b""
            named = {path for path in others if os.fsencode(PurePosixPath(path).stem) in text}
            others -= named
            reading += named
        return self._key(commit, lambda path: self.is_test(path) and path not in others)

    def _key(self, commit: str, counts: Callable[[str], bool]) -> str:
        changes = self.changes(commit).items()
        return files.digest(self.base_tree, *(f"{p} {entry}" for p, entry in changes if counts(p)))

    def export_tests(self, commit: str, scratch: Path) -> Path:
        """A folder under `scratch` with the commit's tests, apart from any PyTorch."""
        base, folder = scratch / self.base, scratch / commit
        if not base.exists():
            (base / "test").mkdir(parents=True)
            self._write(base, dict(self.base_tests))
        if not folder.exists():
            shutil.copytree(base, folder, symlinks=True, copy_function=os.link)
            changes = self.changes(commit).items()
            self._write(folder, {path: entry for path, entry in changes if self.is_test(path)})
        return folder

    def _write(self, folder: Path, changes: Changes) -> None:
        for path in changes:
            files.remove(folder / path)
        kept = {path: one for path, one in changes.items() if one and one.mode != git.SUBMODULE}
        blobs = git.read_blobs(self.repo, [entry.oid for entry in kept.values()])
        for (path, entry), data in zip(kept.items(), blobs, strict=True):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            disk.create(folder / path, entry.mode, data)


def _is_test_module(path: str) -> bool:
    return PurePosixPath(path).match("test_*.py")
