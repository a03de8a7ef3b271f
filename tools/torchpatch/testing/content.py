"""What in a commit a test's result can depend on, and the commit's tests as files."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from torchpatch import files, git
from torchpatch.series.patch import Patch, needs_no_compiler
from torchpatch.testing.tasks import is_test_module
from torchpatch.tree import mirror


class Content:
    """Describes commits by how they differ from the base, so that messages count for nothing."""

    def __init__(self, repo: Path, base: str, patches: Iterable[Patch]) -> None:
        self.repo = repo
        self.base = base
        self.base_tree = git.tree_of(repo, base)
        self.test_files = named_tests(patches).keys()
        self.changes = functools.cache(self._changes)
        self.text = functools.cache(functools.partial(git.read_blob, repo))

    def _changes(self, commit: str) -> dict[str, git.Entry | None]:
        differences = git.differences(self.repo, self.base, commit)
        return {path: new for path, (_, new) in differences.items()}

    @functools.cached_property
    def base_files(self) -> dict[str, git.Entry]:
        return git.list_tree(self.repo, self.base)

    def entry(self, commit: str, path: str) -> git.Entry | None:
        return self.changes(commit).get(path, self.base_files.get(path))

    def entries(self, commit: str) -> dict[str, git.Entry]:
        merged = self.base_files | self.changes(commit)
        return {path: one for path, one in merged.items() if one and one.mode != git.SUBMODULE}

    def is_test(self, path: str) -> bool:
        return path.startswith("test/") or path in self.test_files

    def needs_compiler(self, commit: str) -> bool:
        return not all(self.is_test(one) or needs_no_compiler(one) for one in self.changes(commit))

    def code_key(self, commit: str) -> str:
        """Stands for the PyTorch that `commit` builds."""
        return self.key(commit, lambda path: self.is_test(path) or path.startswith("docs/"))

    def header_key(self, commit: str) -> str:
        """Stands for the headers of that PyTorch, the generated ones included."""
        return self.key(commit, lambda one: needs_no_compiler(one) or one.endswith((".cpp", ".cu")))

    def key(self, commit: str, ignored: Callable[[str], bool]) -> str:
        counted = (
            f"{path} {one}" for path, one in self.changes(commit).items() if not ignored(path)
        )
        return files.digest(self.base_tree, *counted)


@dataclass(frozen=True)
class Tests:
    """The tests of a commit or a tree, apart from any PyTorch."""

    content: Content
    commit: str

    def key(self, file: str) -> str | None:
        """Another test module counts where one that counts has its name in its text."""
        content = self.content
        if not content.entry(self.commit, file):
            return None
        others = set(filter(is_test_module, content.changes(self.commit))) - {file}
        reading = [file]
        while reading:
            entry = content.entry(self.commit, reading.pop())
            text = content.text(entry.oid) if entry and others else b""
            named = {path for path in others if os.fsencode(PurePosixPath(path).stem) in text}
            others -= named
            reading += named
        return content.key(self.commit, lambda path: path in others or not content.is_test(path))

    def place(self, spare: Path) -> Sequence[Path]:
        entries = self.content.entries(self.commit).items()
        hold(spare, self.content.repo, {p: one for p, one in entries if self.content.is_test(p)})
        return [spare, spare / "test"]


def named_tests(patches: Iterable[Patch]) -> dict[str, tuple[str, ...]]:
    """Each file that a `Test:` trailer names, with the tests in it; none means all."""
    named: dict[str, set[str]] = {}
    for test in (test for patch in patches for test in patch.trailers.tests):
        named.setdefault(test.file, set()).add(test.only)
    return {file: tuple(sorted(only)) if all(only) else () for file, only in named.items()}


def hold(folder: Path, repo: Path, entries: Mapping[str, git.Entry]) -> None:
    """Bring `folder` to `entries` for Python, which trusts bytecode of the same size and second."""
    for path in mirror.sync(mirror.Contents(entries, {"": repo}), folder, folder / ".files.json"):
        file = folder / path
        for compiled in file.with_name("__pycache__").glob(f"{file.stem}.*"):
            compiled.unlink()
            # A folder that a patch has emptied would still import, as a namespace package.
            files.prune_empty_parents(compiled, folder)
