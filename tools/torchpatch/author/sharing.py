"""Which other lines use a patch or a test, and whether they still apply."""

import dataclasses
from collections import defaultdict
from pathlib import Path

from torchpatch import log
from torchpatch.errors import Failure
from torchpatch.series.load import Series, test_roots
from torchpatch.series.order import read_order
from torchpatch.series.patch import read_patch
from torchpatch.settings import Settings
from torchpatch.source.base import find_base, import_base
from torchpatch.source.checkout import locate
from torchpatch.tree.chain import Conflict, build_chain


def other_users(series: Series) -> dict[Path, list[Path]]:
    """The folders of the other lines that use each patch file and each test file."""
    users = defaultdict(list)
    for pin in sorted(series.folder.parent.glob("*/base.toml")):
        folder = pin.parent
        if folder == series.folder:
            continue
        try:
            roots = test_roots(folder, extra=False)
            patches = [read_patch(folder, one, roots) for one in read_order(folder / "series")]
        except Failure as error:
            advice = "Repair that line first: it may share files with this one."
            raise Failure(error.cause, *error.advice, advice) from None
        for path in {path for one in patches for path in (one.path, *one.test_files.values())}:
            users[path].append(folder)
    return dict(users)


def check_line(settings: Settings, folder: Path, repo: Path) -> str | None:
    """Why the line in `folder` no longer applies, if it does not. No checkout is moved."""
    theirs = dataclasses.replace(
        settings, series=folder, pytorch_src=None, extra=None, skip=(), base=None
    )
    try:
        series = theirs.selection.load()
    except Failure as error:
        return error.cause
    try:
        own = locate(theirs.source)
        repo = own if (own / ".git").exists() else repo
        base = find_base(repo, series.pin) or import_base(repo, theirs.source, series.pin)
        build_chain(repo, base.commit, series.patches)
    except Conflict as error:
        return error.cause
    except Failure as error:
        log.warn(f"could not check line {folder.name}: {error.cause}")
    else:
        log.info(f"Line {folder.name} still applies")
    return None
