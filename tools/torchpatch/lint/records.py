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
    names = list(dict.fromkeys(patch.path.stem for patch in patches))
    if (root / "pyproject.toml").is_file():
        found += _check_catalogue(root, lines, names, fix)
        found += [
            Finding("docs", f"omits {name}", "CHANGELOG.md")
            for name in _omitted(root / "CHANGELOG.md", names)
        ]
    return found


def _check_catalogue(
    root: Path, lines: Sequence[Series], names: Sequence[str], fix: bool
) -> list[Finding]:
    page, wanted = root / catalogue.PAGE, catalogue.render(root, lines)
    if page.is_file() and page.read_bytes() == wanted:
        return []
    if fix:
        files.write(page, wanted)
        log.info(f"Wrote {catalogue.PAGE}")
        return []
    omitted = _omitted(page, names) if page.is_file() else []
    state = f"omits {', '.join(omitted)}" if omitted else "does not match the patches' trailers"
    return [Finding("docs", f"{state}; to rewrite it: make lint FIX=1", catalogue.PAGE)]


def _omitted(page: Path, names: Sequence[str]) -> list[str]:
    text = page.read_text(errors="replace") if page.is_file() else ""
    return [name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)]


def _message_problems(patch: Patch) -> Iterator[str]:
    """A team's own patches need not say where they stand upstream, nor why they exist."""
    statuses = patch.trailers.values("Upstream-Status")
    for status in statuses:
        if not _STATUS.fullmatch(status):
            yield f"`Upstream-Status: {status}` is not one of {_STATUSES}"
    if len(statuses) > len(patch.changes):
        yield "it has more than one `Upstream-Status:` trailer"
    if patch.extra:
        return
    if not statuses:
        yield f"it has no `Upstream-Status:` trailer ({_STATUSES})"
    if not any(re.sub(r"(?m)^[\w-]+: .*$", "", one.body).strip() for one in patch.changes):
        yield "its message does not say why the change is needed"


def _test_problems(patch: Patch) -> Iterator[str]:
    for test in map(str, patch.trailers.tests):
        file = test.partition("::")[0]
        if not re.fullmatch(r"\S+\.py", file):
            yield f"`Test: {test}` is neither a Python file nor path::Class::name"
        elif test in patch.test_files:
            # TESTOWNERS asks for this too, but fetches the list of labels from the network.
            owned = re.search(rb'(?m)^# Owner\(s\): \[".+"\]', patch.test_files[test].read_bytes())
            if not owned and not patch.extra:
                yield f"{test} has no `# Owner(s):` line"
        elif "::" not in test and file not in patch.paths:
            yield f"`Test: {test}` does not exist (name upstream's tests as path::Class::name)"
