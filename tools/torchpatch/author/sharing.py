"""Which other lines use a patch or a test, and whether they still apply."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from torchpatch import log
from torchpatch.errors import Failure
from torchpatch.series.load import Selection, Series, test_roots
from torchpatch.series.order import read_order
from torchpatch.series.patch import MAX_PATCH_BYTES
from torchpatch.series.text import read_bytes
from torchpatch.series.trailers import Trailers
from torchpatch.source.base import Source, find_base, import_base
from torchpatch.tree import state as states
from torchpatch.tree.chain import Conflict, build_chain


def other_users(series: Series) -> dict[Path, list[Path]]:
    """The folders of the other lines that use each patch file and each test file."""
    users = defaultdict(list)
    for folder in sorted(pin.parent for pin in series.folder.parent.glob("*/base.toml")):
        try:
            for path in {*_files_of(folder)} if folder != series.folder else ():
                users[path].append(folder)
        except Failure as error:
            error.advice += ("Repair that line first: it may share files with this one.",)
            raise
    return dict(users)


def _files_of(folder: Path) -> Iterable[Path]:
    for listed in read_order(folder / "series"):
        yield (path := Path(os.path.normpath(folder / listed.name)))
        # No line of a diff starts as a trailer does.
        text = read_bytes(path, MAX_PATCH_BYTES).decode(errors="replace").replace("\r\n", "\n")
        for test in Trailers(text).test_files:
            yield from (root / test for root in test_roots(folder, extra=False))


def check_lines(folders: Iterable[Path], source: Source, repo: Path) -> None:
    """Fail if one of these lines no longer applies. No checkout is moved."""
    problems = [
        f"line {folder.name}: {cause}\nTo give it a copy of its own: make rebase LINE={folder.name}"
        for folder in sorted(folders)
        if (cause := _conflict(folder, source, repo))
    ]
    if problems:
        raise Failure("the patch files were written, but another line no longer applies", *problems)


def _conflict(folder: Path, source: Source, repo: Path) -> str | None:
    try:
        series = Selection(folder).load()
    except Failure as error:
        return error.cause
    own = source.managed.with_name(folder.name)
    try:
        repo = own if states.is_checkout(own) else repo
        theirs = Source(source.cache, own, debian_mirror=source.debian_mirror)
        base = find_base(repo, series.pin) or import_base(repo, theirs, series.pin)
        state = states.read_state(repo)
        build_chain(repo, base.commit, series.patches, state.chain if state else ())
    except Conflict as error:
        return error.cause
    except Failure as error:
        log.warn(f"could not check line {folder.name}: {error.cause}")
    else:
        log.info(f"Line {folder.name} still applies")
    return None
