"""Finds what `git apply` would drop from a diff, or put in the wrong place, without a word."""

import re
from collections.abc import Iterator

from torchpatch.errors import Failure

_HUNK = re.compile(rb"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_NO_CONTENT = re.compile(
    rb"^(?:(?:Binary files|Files|Symbolic links) .* and .* differ|Only in \S*: .*"
    rb"|File .* while file .*|Submodule \S+ [0-9a-f]+\.\.\.?[0-9a-f]+.*)$",
    re.MULTILINE,
)
_CHANGED_LINE = re.compile(rb"(?!--- |\+\+\+ |---?\s*$)(?:[-+]|[<>!] )")
_AFTER_A_HUNK = re.compile(
    rb"\s*$|@@ |\\ |---?\s*$|--- |diff |Index: |={20}|Common subdirectories: |commit [0-9a-f]{7}"
    rb"|base-commit: |From \S+ "
)
_ROOT_FOLDERS = (
    b".ci .github android aten benchmarks binaries c10 caffe2 cmake docs functorch mypy_plugins"
    b" scripts test third_party tools torch torchgen"
).split()


def refuse_absent_content(name: str, data: bytes) -> None:
    if found := _NO_CONTENT.search(data):
        raise Failure(
            f"{name} names a change that it does not hold: {found[0].decode(errors='replace')}",
            "Make it with `git diff --binary --submodule=diff`, or delete that line.",
        )


def refuse_stray_lines(name: str, diff: bytes) -> None:
    for line, after_hunk in _outside_hunks(diff):
        if _CHANGED_LINE.match(line) or (after_hunk and not _AFTER_A_HUNK.match(line)):
            raise Failure(
                f"{name} has a line outside every hunk: {line[:80].decode(errors='replace')}",
                "If it was edited by hand, correct the counts in the @@ line above that one.",
            )


def lacks_prefixes(name: str, diff: bytes) -> bool:
    """Whether the paths start at PyTorch's root, as those of `git diff --no-prefix` do."""
    header = b"\n".join(line for line, _ in _outside_hunks(diff))
    folders = set(re.findall(rb'(?m)^(?:---|\+\+\+|diff --git) "?([^/\s]+)/', header))
    at_root = bool(folders.intersection(_ROOT_FOLDERS))
    repeated = re.search(rb"(?m)^diff --git (.+) \1$", header)
    if (at_root and not folders & {b"a", b"b"}) or (repeated and not folders):
        return True
    if at_root or repeated:
        raise Failure(
            f"{name} does not show where its paths start",
            "Make it again with a/ and b/ before each, or put -p0 or -p1 after it in `series`.",
        )
    return False


def _outside_hunks(diff: bytes) -> Iterator[tuple[bytes, bool]]:
    """Each line that no hunk counts as its own, and whether a hunk was the last thing before it."""
    old = new = 0
    after_hunk = False
    for line in diff.split(b"\n"):
        if old > 0 or new > 0:
            old -= line[:1] not in (b"+", b"\\")
            new -= line[:1] not in (b"-", b"\\")
        elif hunk := _HUNK.match(line):
            old, new, after_hunk = int(hunk[1] or 1), int(hunk[2] or 1), True
        else:
            yield line.removesuffix(b"\r"), after_hunk
            after_hunk = after_hunk and line.strip()[:1] in (b"", b"\\")
