"""One patch file, with the test files that its trailers name."""

import functools
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from torchpatch import files, git, process
from torchpatch.errors import Failure
from torchpatch.series import mail
from torchpatch.series.order import Listed
from torchpatch.series.text import MIB, read_bytes
from torchpatch.series.trailers import Trailers

MAX_PATCH_BYTES = 32 * MIB
MAX_BINARY_BYTES = 128 * MIB


@dataclass(frozen=True)
class Patch:
    path: Path
    listed: Listed
    extra: bool
    """Whether it comes from the user's EXTRA folder."""
    sha256: str
    changes: tuple[mail.Change, ...]
    saved_with_crlf: bool
    test_files: Mapping[str, Path]
    """Where each `Test:` file lives, by its path in PyTorch. Upstream's own are not here."""

    @property
    def name(self) -> str:
        return self.path.name

    @functools.cached_property
    def trailers(self) -> Trailers:
        return Trailers("\n".join(change.body for change in self.changes))

    @property
    def subject(self) -> str:
        return self.changes[0].subject

    @functools.cached_property
    def key(self) -> str:
        """Changes whenever the commits that this patch makes would."""
        tests = [f"{name} {files.sha256(path)}" for name, path in self.test_files.items()]
        return files.digest(
            self.listed.name, *self.listed.options, str(self.extra), self.sha256, *tests
        )

    @functools.cached_property
    def paths(self) -> frozenset[str]:
        """The files that its diffs touch, under their old and their new names."""
        diff = b"".join(change.diff for change in self.changes)
        options = [option for option in self.listed.options if option != "-R"]
        paths: set[str] = set()
        for direction in ([], ["-R"]) if diff else ():
            command = ["apply", "--numstat", "-z", *options, *direction]
            result = git.run(Path("/"), *command, stdin=diff, check=False)
            if result.returncode:
                raise Failure(f"{self.name} is not a valid patch", process.tail(result.stderr))
            paths.update(line.split("\t", 2)[2] for line in git.fields(result.stdout))
        return frozenset(paths)

    @property
    def python_only(self) -> bool:
        return not self.trailers.needs_build and all(map(needs_no_compiler, self.paths))


def needs_no_compiler(path: str) -> bool:
    """Whether `path` is a test, a document or a file that runs from the installed package."""
    file = PurePosixPath(path)
    if file.parts[0] in ("test", "docs", "benchmarks") or file.suffix in (".md", ".rst"):
        return True
    installed = file.parts[0] in ("torch", "functorch") and "csrc" not in file.parts
    return installed and file.suffix in (".py", ".pyi", ".jinja", ".yaml", ".json")


def read_patch(
    folder: Path, listed: Listed, test_roots: Sequence[Path], *, extra: bool = False
) -> Patch:
    path = Path(os.path.normpath(folder / listed.name))
    data = read_bytes(path, MAX_PATCH_BYTES)
    # A diff of CRLF files still has LF on its own lines, unless an editor converted it.
    saved_with_crlf = data.count(b"\n") == data.count(b"\r\n") > 0
    if saved_with_crlf:
        data = data.replace(b"\r\n", b"\n")
    sizes = re.findall(rb"^(?:literal|delta) (\d{1,30})$", data, re.MULTILINE)
    if any(int(size) > MAX_BINARY_BYTES for size in sizes):
        raise Failure(f"{path} holds a binary file over the limit of {MAX_BINARY_BYTES // MIB} MiB")
    try:
        changes = mail.split(data, path.stem)
    except Failure as error:
        raise Failure(f"{path} cannot be read as a patch", *error.advice) from None
    named = [test for change in changes for test in change.trailers.tests]
    for test in named:
        if test.file.startswith("/") or {"..", ".git"} & set(PurePosixPath(test.file).parts):
            raise Failure(f"{path}: `Test: {test}` leaves the tree")
    test_files = {
        test.file: root / test.file
        for test in named
        for root in reversed(test_roots)
        if not test.only and (root / test.file).is_file()
    }
    kept = tuple(one for one in changes if one.diff or test_files.keys() & one.trailers.test_files)
    if not kept:
        raise Failure(f"{path} holds no diff", "Make it with `git format-patch` or `git diff`.")
    for change in changes:
        if change not in kept and not re.search(
            r"\[[^]\n]*PATCH[^]\n]* 0+/\d+\]", data.decode(errors="replace")
        ):
            raise Failure(f"{path}: the commit {change.subject!r} holds no diff")
    return Patch(
        path, listed, extra, hashlib.sha256(data).hexdigest(), kept, saved_with_crlf, test_files
    )
