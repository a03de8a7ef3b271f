"""One patch file, with the test files that its trailers name."""

import functools
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from torchpatch import files
from torchpatch.errors import Failure
from torchpatch.git.patches import touched_paths
from torchpatch.series import diff, mail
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
    test_contents: Mapping[str, bytes]
    """What those files held when the patch was read."""

    @property
    def name(self) -> str:
        return self.path.name

    @functools.cached_property
    def trailers(self) -> Trailers:
        return Trailers("\n".join(change.body for change in self.changes))

    @property
    def subject(self) -> str:
        return self.changes[0].subject

    @property
    def diff(self) -> bytes:
        return b"".join(change.diff for change in self.changes)

    @functools.cached_property
    def key(self) -> str:
        """Changes whenever the commits that this patch makes would."""
        contents = self.test_contents
        tests = [f"{name} {hashlib.sha256(contents[name]).hexdigest()}" for name in self.test_files]
        return files.digest(
            self.listed.name, *self.listed.options, str(self.extra), self.sha256, *tests
        )

    @functools.cached_property
    def paths(self) -> frozenset[str]:
        """The files that its diffs touch, under their old and their new names."""
        try:
            return touched_paths(self.diff, self.listed.options)
        except Failure as error:
            raise Failure(f"{self.name} is not a valid patch", *error.advice) from None

    @property
    def python_only(self) -> bool:
        return not self.trailers.needs_build and all(map(needs_no_compiler, self.paths))


def needs_no_compiler(path: str) -> bool:
    """Whether `path` is a test, a document or a file that runs from the installed package."""
    top = path.partition("/")[0]
    if top in ("test", "docs", "benchmarks") or path.endswith((".md", ".rst")):
        return True
    installed = top in ("torch", "functorch") and "/csrc/" not in path
    return installed and path.endswith((".py", ".pyi", ".jinja", ".yaml", ".json"))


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
        raise Failure(f"{path} cannot be read as a patch: {error.cause}", *error.advice) from None
    diff.refuse_absent_content(str(path), data)
    for change in changes:
        diff.refuse_stray_lines(str(path), change.diff)
    if not any(option.startswith("-p") for option in listed.options):
        if diff.lacks_prefixes(str(path), b"".join(change.diff for change in changes)):
            listed = Listed(listed.name, (*listed.options, "-p0"))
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
    contents = {name: file.read_bytes() for name, file in test_files.items()}
    sha256 = hashlib.sha256(data).hexdigest()
    return Patch(path, listed, extra, sha256, kept, saved_with_crlf, test_files, contents)
