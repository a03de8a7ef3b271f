"""torchpatch lint"""

import argparse
import dataclasses
import textwrap

from packaging.version import Version

from torchpatch import log
from torchpatch.cli import options
from torchpatch.series.load import Series, find_patch, lines, load_series
from torchpatch.settings import Settings
from torchpatch.verify.lint import code, records
from torchpatch.verify.lint.findings import Findings
from torchpatch.verify.lint.patches import check_patches
from torchpatch.verify.plan import read_plan

PARTS = ("code", "series", "patches")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.variable(parser, "ONLY", "code, series or patches: run those checks alone")
    options.variable(parser, "PATCH", "lint these patches alone")
    options.variable(parser, "SKIP_LINTERS", "linters of PyTorch's to leave out, such as MYPY")
    options.switch(parser, "FIX", "rewrite docs/patches.md, and let ruff fix the tool's code")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    names = options.words(arguments.patch)
    parts = options.parts(arguments.only, PARTS) or (PARTS[1:] if names else PARTS)
    series = load_series(settings)
    chosen = [find_patch(name, series.patches) for name in names] or series.patches
    total = 0
    if "series" in parts:
        found = records.check_series(series)
        labels = [records.label(series, patch) for patch in chosen]
        total += _show({label: found[label] for label in labels if label in found})
        total += 0 if names else _show(_check_the_rest(settings, series, arguments.fix))
    if "code" in parts and code.is_clone(settings):
        total += _show({"the tool": code.check_code(settings, fix=arguments.fix)})
    if "patches" in parts:
        skip = options.words((arguments.skip_linters or "").upper())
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
        else load_series(dataclasses.replace(plain, line=line))
        for line in lines(settings.root)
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
