"""Which neighbouring sources are compiled as one file."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from torchpatch import git
from torchpatch.build.site import Site
from torchpatch.errors import Failure
from torchpatch.git import history
from torchpatch.project import PACKAGE
from torchpatch.series.text import read_text
from torchpatch.tree.apply import Applied

_MEMBER = re.compile(r"([0-9a-f]{7,40}) (\w[\w./+-]*\.(?:cpp|cc))")
_INCLUDED = re.compile(r'(?m)^#include "(.+)"$')


def cmake_script(applied: Applied, entries: Mapping[str, git.Entry]) -> bytes:
    """The batches for building `entries`; nothing if the line lists none.

    The list names each file's content as it was checked, so one that differs is compiled alone.
    The whole series counts, so that stepping through its commits keeps the same batches.
    """
    series, checkout = applied.series, applied.checkout
    listing = series.folder / "recipe/batches"
    if not listing.exists():
        return b""
    patched = {path for patch in series.skipped for path in patch.paths}
    patched.update(history.touched_between(checkout.path, checkout.base.commit, applied.head))

    def is_as_checked(name: str, blob: str) -> bool:
        return name in entries and name not in patched and entries[name].oid.startswith(blob)

    calls = (f"torchpatch_allow_batch({' '.join(one)})\n" for one in _read(listing, is_as_checked))
    return (PACKAGE / "build/data/batches.cmake").read_bytes() + "".join(calls).encode()


def _read(listing: Path, keep: Callable[[str, str], bool]) -> Iterator[list[str]]:
    batch: list[str] = []
    for number, line in enumerate(map(str.strip, [*read_text(listing).splitlines(), ""]), 1):
        if not line:
            if len(batch) > 1:
                yield batch
            batch = []
        elif member := _MEMBER.fullmatch(line):
            batch += [member[2]] if keep(member[2], member[1]) else []
        elif not line.startswith("#"):
            raise Failure(f"{listing}:{number}: {line} is not a blob id and a C++ source's path")


def apart(entry: dict[str, str], site: Site) -> list[dict[str, str]]:
    """An entry of compile_commands.json for each source that `entry` compiles."""
    file = entry["file"]
    if not Path(file).is_relative_to(site.build / "batches"):
        return [entry]
    paths = (str(site.source / name) for name in _INCLUDED.findall(Path(file).read_text()))
    return [entry | {"file": one, "command": entry["command"].replace(file, one)} for one in paths]
