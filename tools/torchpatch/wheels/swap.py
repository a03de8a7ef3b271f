"""Replaces files of an installed torch so that it can always be undone.

Copies of the official files and the new ones are made first, in a folder inside the dist-info,
which appears whole or not at all. The rest is renames, which need no disk space and never write
through a hard link into uv's cache. RECORD goes first and lists that folder, so that pip and uv
remove it with the rest. The manifest goes last: a folder without one is a run that was cut off.
"""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, log
from torchpatch.errors import Failure
from torchpatch.wheels.installed import Installed
from torchpatch.wheels.wheelzip import read_record, record_row, write_record

FORMAT = 1


@dataclass(frozen=True)
class Swap:
    name: str
    """The file's path from the site folder."""
    old: str | None
    new: str | None
    """The SHA-256 of the official file and of ours; None where there is no file."""


def read_plan(torch: Installed) -> list[Swap]:
    """What the last install changed, or was about to."""
    path = _folder(torch) / "plan.json"
    if not path.exists():
        return []
    try:
        plan = json.loads(path.read_bytes())
        if plan["format"] > FORMAT:
            raise Failure(f"{torch.site} was patched by a later torchpatch", "Upgrade this one.")
        return [Swap(*swap) for swap in plan["swaps"]]
    except (ValueError, KeyError, TypeError):
        raise Failure(f"{path} is damaged", "Reinstall torch with pip or uv.") from None


def official_files(torch: Installed) -> dict[str, Path | None]:
    """Where the official content of each swapped file is now; None for a file that we added."""
    found: dict[str, Path | None] = {}
    edited = []
    for number, swap in enumerate(read_plan(torch)):
        now = _hash(torch.site / swap.name)
        if now not in (swap.old, swap.new):
            edited.append(swap.name)
        elif swap.old is None:
            found[swap.name] = None
        elif now != swap.old:
            found[swap.name] = _folder(torch) / f"{number}.old"
    if edited:
        raise Failure(
            f"the torch in {torch.site} has been edited since `make install`",
            *log.first(edited),
            "Nothing was changed. Save what you need of those files, and reinstall torch.",
        )
    return found


def is_in_place(torch: Installed, changes: Mapping[str, bytes | None]) -> bool:
    wanted = {name: _digest(data) for name, data in changes.items()}
    planned = {swap.name: swap.new for swap in read_plan(torch) if swap.name != torch.record}
    return planned == wanted and all(_hash(torch.site / name) == wanted[name] for name in wanted)


def put_in(torch: Installed, changes: Mapping[str, bytes | None]) -> None:
    """Make the changes, in their order, to a torch that has the official files."""
    folder = _folder(torch)
    replaced = [True, *((torch.site / name).exists() for name in changes)]
    kept = ["plan.json", *(f"{number}.old" for number, exists in enumerate(replaced) if exists)]
    changes = {torch.record: _new_record(torch, changes, kept), **changes}
    with files.replacing(folder) as partial:
        partial.mkdir()
        for number, (name, data) in enumerate(changes.items()):
            if replaced[number]:
                shutil.copy2(torch.site / name, partial / f"{number}.old")
            if data is not None:
                (partial / f"{number}.new").write_bytes(data)
                # Others who can read this environment must be able to, whatever our umask.
                shutil.copymode(torch.site / "torch/__init__.py", partial / f"{number}.new")
        swaps = [[name, _hash(torch.site / name), _digest(data)] for name, data in changes.items()]
        (partial / "plan.json").write_text(json.dumps({"format": FORMAT, "swaps": swaps}))
    try:
        for number, (name, data) in enumerate(changes.items()):
            _replace(torch, name, None if data is None else folder / f"{number}.new")
    except BaseException:
        take_out(torch)
        raise


def take_out(torch: Installed) -> bool:
    """Put the official files back, and say whether there was anything to undo."""
    folder, planned = _folder(torch), bool(read_plan(torch))
    for name, source in reversed(official_files(torch).items()):
        _replace(torch, name, source)
    for path in (folder / "plan.json", folder, *torch.dist_info.glob(f".{folder.name}.[pw]*")):
        files.remove(path)
    return planned


def _replace(torch: Installed, name: str, source: Path | None) -> None:
    path = torch.site / name
    if source:
        path.parent.mkdir(parents=True, exist_ok=True)
        source.replace(path)
        return
    for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
        compiled.unlink()
    with contextlib.suppress(OSError):
        path.with_name("__pycache__").rmdir()
    path.unlink(missing_ok=True)
    files.prune_empty_parents(path, torch.site)


def _new_record(torch: Installed, changes: Mapping[str, bytes | None], kept: list[str]) -> bytes:
    rows = read_record((torch.site / torch.record).read_bytes())
    for name, data in changes.items():
        if data is None:
            del rows[name]
        else:
            rows[name] = record_row(data)
    inside = _folder(torch).relative_to(torch.site)
    return write_record(rows | {f"{inside}/{name}": ["", ""] for name in kept})


def _folder(torch: Installed) -> Path:
    return torch.dist_info / "torchpatch"


def _hash(path: Path) -> str | None:
    return files.sha256(path) if path.exists() else None


def _digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()
