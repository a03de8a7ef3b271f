"""check our code, the series, and the patches with PyTorch's own linters"""

import dataclasses
import textwrap

from packaging.version import Version

from torchpatch import log
from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.lint import code, records
from torchpatch.lint.findings import Findings
from torchpatch.lint.patches import check_patches
from torchpatch.series.load import Series, find_patch
from torchpatch.settings import Settings
from torchpatch.verify.plan import read_plan

PARTS = ("code", "series", "patches")


ONLY = options.some_of("ONLY", "run some checks alone", PARTS)
PATCH = options.names("PATCH", "lint these patches alone")
SKIP_LINTERS = options.names("SKIP_LINTERS", "linters of PyTorch's to leave out, such as MYPY")
FIX = options.switch(
    "FIX", "rewrite docs/patches.md, and let ruff fix the tool's code", typed_only=True
)
OPTIONS = (ONLY, PATCH, SKIP_LINTERS, FIX)


def run(request: Request) -> int:
    settings = request.settings
    names = request[PATCH]
    parts = request[ONLY] or (PARTS[1:] if names else PARTS)
    series = settings.selection.load()
    chosen = [find_patch(name, series.patches) for name in names] or series.patches
    total = 0
    if "series" in parts:
        found = records.check_series(series)
        labels = [records.label(series, patch) for patch in chosen]
        total += _show({label: found[label] for label in labels if label in found})
        total += 0 if names else _show(_check_the_rest(settings, series, request[FIX]))
    if "code" in parts and code.is_clone(settings):
        total += _show({"the tool": code.check_code(settings, fix=request[FIX])})
    if "patches" in parts:
        skip = [name.upper() for name in request[SKIP_LINTERS]]
        found, notes = check_patches(settings, series, chosen, skip)
        total += _show(found)
        print(*notes, sep="\n", end="\n" if notes else "")
    print(f"FAILED: {log.count(total, 'finding')}" if total else "Passed")
    return 1 if total else 0


def _check_the_rest(settings: Settings, series: Series, fix: bool) -> Findings:
    """The folders, the docs, and the trailers of the other lines, none of which needs a source."""
    read_plan([series.folder, settings.extra])
    own = [folder for folder in (settings.series, settings.extra) if folder]
    found = {"your folders": records.check_listed(own, (*series.patches, *series.skipped))}
    if settings.series:
        return found
    plain = dataclasses.replace(settings, extra=None, skip=())
    every = [
        series
        if line == series.line and plain == settings
        else dataclasses.replace(plain, line=line).selection.load()
        for line in settings.project.lines()
    ]
    every.sort(key=lambda one: Version(one.pin.version))
    for other in every:
        if other.line != series.line:
            read_plan([other.folder])
            found |= records.check_series(other)
    return found | {"the project": records.check_project(settings.root, every, fix=fix)}


def _show(found: Findings) -> int:
    for title, findings in found.items():
        if findings:
            print(f"{title}:")
            for finding in findings:
                first, _, rest = str(finding).partition("\n")
                print(
                    f"  {first.rstrip()}",
                    *([textwrap.indent(rest, "    ")] if rest else []),
                    sep="\n",
                )
            print(flush=True)
    return sum(map(len, found.values()))
