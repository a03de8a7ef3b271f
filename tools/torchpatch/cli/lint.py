"""check our code, the series, and the patches with PyTorch's own linters"""

import textwrap

from torchpatch import log
from torchpatch.cli import help, options
from torchpatch.cli.request import Request
from torchpatch.cli.test import every_line
from torchpatch.cli.verify import lender_of
from torchpatch.lint import code, records
from torchpatch.lint.findings import Findings
from torchpatch.lint.patches import check_patches
from torchpatch.series.load import Series, find_patch
from torchpatch.verify.plan import read_plan

PARTS = ("code", "series", "patches")

ONLY = options.some_of("ONLY", "run some checks alone", PARTS)
PATCH = options.names("PATCH", "lint these patches alone")
SKIP_LINTERS = options.names("SKIP_LINTERS", "linters of PyTorch's to leave out, such as MYPY")
FIX = options.switch(
    "FIX", "rewrite the generated pages, and let ruff fix the tool's code", typed_only=True
)
OPTIONS = (ONLY, PATCH, SKIP_LINTERS, FIX)


def run(request: Request) -> int:
    names, root, fix = request[PATCH], request.project.root, request[FIX]
    parts = request[ONLY] or (PARTS[1:] if names else PARTS)
    series = request.selection.load()
    chosen = [find_patch(name, series.patches) for name in names] or series.patches
    total = 0
    if "series" in parts:
        found = records.check_series(series)
        labels = [records.label(series, patch) for patch in chosen]
        total += _show({label: found[label] for label in labels if label in found})
        total += 0 if names else _show(_check_the_rest(request, series))
    if "code" in parts and (root / "pyproject.toml").is_file():
        findings = code.check_code(request.cache, root, fix=fix)
        findings += records.check_page(root, "docs/options.md", help.reference(), fix=fix)
        total += _show({"the tool": findings})
    if "patches" in parts:
        skip = [name.upper() for name in request[SKIP_LINTERS]]
        lender = None if request[options.SERIES] else lender_of(request)
        found, notes = check_patches(request.source, series, chosen, skip, lender)
        total += _show(found)
        print(*notes, sep="\n", end="\n" if notes else "")
    print(f"FAILED: {log.count(total, 'finding')}" if total else "Passed")
    return 1 if total else 0


def _check_the_rest(request: Request, series: Series) -> Findings:
    """The folders, the docs, and the trailers of the other lines, none of which needs a source."""
    read_plan([series.folder, request.selection.extra])
    own = [folder for folder in (request[options.SERIES], request.selection.extra) if folder]
    found = {"your folders": records.check_listed(own, (*series.patches, *series.skipped))}
    if every := every_line(request):
        for other in (one for one in every if one.line != series.line):
            read_plan([other.folder])
            found |= records.check_series(other)
        found["the project"] = records.check_project(request.project.root, every, fix=request[FIX])
    return found


def _show(found: Findings) -> int:
    for title, findings in found.items():
        if findings:
            lines = (textwrap.indent(str(one), "    ").lstrip() for one in findings)
            print(f"{title}:", *(f"  {line}" for line in lines), "", sep="\n", flush=True)
    return sum(map(len, found.values()))
