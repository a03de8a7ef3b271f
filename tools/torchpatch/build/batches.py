"""Which neighbouring sources are compiled as one file."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from torchpatch import git
from torchpatch.build.site import Site
from torchpatch.errors import Failure
from torchpatch.project import PACKAGE
from torchpatch.series.text import read_text
from torchpatch.tree.apply import Applied

_NAME = re.compile(r"\w[\w./+-]*\.(cpp|cc)")
_INCLUDED = re.compile(r'(?m)^#include "(.+)"$')


def cmake_script(applied: Applied, tree: str) -> bytes:
    """The batches for building `tree`; nothing if the line lists none.

    The list was checked against the pinned files, so one that differs is compiled alone. The
    whole series counts, so that stepping through its commits keeps the same batches.
    """
    series, checkout = applied.series, applied.checkout
    listing = series.folder / "archive/batches"
    if not listing.exists():
        return b""
    changed = {path for patch in series.skipped for path in patch.paths}
    changed.update(git.touched_between(checkout.path, checkout.base.commit, applied.head))
    changed.update(git.differences(checkout.path, checkout.base.commit, tree))
    calls = (f"torchpatch_allow_batch({' '.join(one)})\n" for one in read(listing, changed))
    return (PACKAGE / "build/data/batches.cmake").read_bytes() + "".join(calls).encode()


def read(listing: Path, changed: Collection[str]) -> Iterator[list[str]]:
    """The listing's paragraphs, without the `changed` files."""
    batch: list[str] = []
    for number, line in enumerate([*read_text(listing).splitlines(), ""], 1):
        name = line.strip()
        if not name:
            if len(batch) > 1:
                yield batch
            batch = []
        elif name.startswith("#") or name in changed:
            continue
        elif _NAME.fullmatch(name):
            batch.append(name)
        else:
            raise Failure(f"{listing}:{number}: {name} is not the path of a C++ source")


def apart(entry: dict[str, str], site: Site) -> list[dict[str, str]]:
    """An entry of compile_commands.json for each source that `entry` compiles."""
    file = entry["file"]
    if not Path(file).is_relative_to(site.build / "batches"):
        return [entry]
    paths = (str(site.source / name) for name in _INCLUDED.findall(Path(file).read_text()))
    return [entry | {"file": one, "command": entry["command"].replace(file, one)} for one in paths]
