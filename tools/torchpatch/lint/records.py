"""Checks what the patches say of themselves, and that the docs and folders agree with it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchpatch import files, log
from torchpatch.lint import catalogue
from torchpatch.lint.findings import Finding, Findings
from torchpatch.series.load import Series
from torchpatch.series.order import patch_files
from torchpatch.series.patch import Patch
from torchpatch.series.trailers import STATUS
from torchpatch.verify.proof import trailer_problems

_STATUS = re.compile(r"Pending|(Submitted|Backport) \[https?://\S+\]|Inappropriate \[\S.*\]")
_STATUSES = "Pending, Submitted [url], Backport [url] or Inappropriate [reason]"


def check_series(series: Series) -> Findings:
    found: Findings = {}
    owners: dict[str, str] = {}
    for patch in series.patches:
        problems = [*_message_problems(patch), *trailer_problems(series, patch)]
        problems += _test_problems(patch)
        for test in patch.test_files:
            if owners.setdefault(test, patch.name) != patch.name:
                problems.append(f"{test} already belongs to {owners[test]}")
        if problems:
            found[label(series, patch)] = [Finding("series", problem) for problem in problems]
    return found


def label(series: Series, patch: Patch) -> str:
    return f"{'EXTRA' if patch.extra else series.line}/{patch.name}"


def check_listed(folders: Sequence[Path], patches: Sequence[Patch]) -> list[Finding]:
    listed = {patch.path for patch in patches}
    return [
        Finding("series", "no series file lists this patch", f"{folder.name}/{name}")
        for folder in folders
        for name in patch_files(folder)
        if folder / name not in listed
        # A subfolder with a series file of its own, such as a recipe, is not part of this series.
        and not ("/" in name and (folder / name).with_name("series").exists())
    ]


def check_project(root: Path, lines: Sequence[Series], *, fix: bool) -> list[Finding]:
    """What holds for all of the project's lines together."""
    patches = [patch for series in lines for patch in series.patches]
    folders = sorted(path for path in (root / "patches").iterdir() if path.is_dir())
    found = check_listed(folders, patches)
    named = {path for patch in patches for path in patch.test_files.values()}
    found += [
        Finding("series", "no patch names this in a `Test:` trailer", str(path.relative_to(root)))
        for path in sorted(root.glob("test/**/test_*.py"))
        if path not in named
    ]
    if (root / "pyproject.toml").is_file():
        found += check_page(root, catalogue.PAGE, catalogue.render(root, lines), fix=fix)
    return found


def check_page(root: Path, name: str, wanted: str, *, fix: bool) -> list[Finding]:
    page, data = root / name, wanted.encode(errors="replace")
    if page.is_file() and page.read_bytes().splitlines() == data.splitlines():
        return []
    if not fix:
        return [Finding("docs", "is out of date; to rewrite it: make lint FIX=1", name)]
    files.write(page, data)
    log.info(f"Wrote {name}")
    return []


def _message_problems(patch: Patch) -> Iterator[str]:
    """A team's own patches need not say where they stand upstream, nor why they exist."""
    statuses = patch.trailers.values(STATUS)
    for status in statuses:
        if not _STATUS.fullmatch(status):
            yield f"`Upstream-Status: {status}` is not one of {_STATUSES}"
    if len(statuses) > len(patch.changes):
        yield "it has more than one `Upstream-Status:` trailer"
    if patch.extra:
        return
    if not statuses:
        yield f"it has no `Upstream-Status:` trailer ({_STATUSES})"
    if not patch.trailers.prose:
        yield "its message does not say why the change is needed"


def _test_problems(patch: Patch) -> Iterator[str]:
    for test in patch.trailers.tests:
        if not test.only and test.file in patch.test_files:
            # TESTOWNERS asks for this too, but fetches the list of labels from the network.
            text = patch.test_contents[test.file]
            if not (patch.extra or re.search(rb'(?m)^# Owner\(s\): \[".+"\]', text)):
                yield f"{test} has no `# Owner(s):` line"
        elif not test.only and test.file not in patch.paths:
            yield f"`Test: {test}` does not exist (name upstream's tests as path::Class::name)"
