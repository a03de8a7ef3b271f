"""Changes many patch files as one, whatever cuts the run off.

A writer notes its intent in each folder that readers lock, and puts each new file beside its
place under a hidden name. Renaming the first note is the decision. Whoever next locks one of
those folders finishes a decided change, and undoes any other. Both take renames and deletions
alone, so they work on a full disk, and may be repeated.
"""

import contextlib
import fcntl
import json
import os
import shutil
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from torchpatch import files, log

Writes = Mapping[Path, bytes | None]
"""What each file becomes; None deletes it."""

_PREFIX = ".torchpatch-"
_held: set[tuple[int, Path]] = set()


@contextlib.contextmanager
def locked(folders: Sequence[Path], *, writing: bool = False) -> Iterator[None]:
    """Keep writers out of `folders`, or everyone. Inside a writer's block it does nothing."""
    kind = fcntl.LOCK_EX if writing else fcntl.LOCK_SH
    with contextlib.ExitStack() as stack:
        for folder in sorted({one.resolve() for one in folders if one.is_dir()}):
            if (key := (threading.get_ident(), folder)) in _held:
                continue
            # Locking the folder itself needs no right to write, and leaves no file.
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            files.flock(descriptor, kind, folder)
            _held.add(key)
            stack.callback(_held.remove, key)
            recover(folder)
        yield


def write(folders: Sequence[Path], writes: Writes) -> None:
    """Make all of the changes or none. The caller has each of `folders` to itself."""
    name = _PREFIX + uuid.uuid4().hex[:12]
    folders = list(dict.fromkeys(folder.resolve() for folder in folders))
    # A link to a patch is written through, and deleted itself.
    writes = {
        path.parent.resolve() / path.name if data is None else path.resolve(): data
        for path, data in writes.items()
    }
    first = folders[0] / f"{name}.intent"
    try:
        for folder in folders:
            note = {
                "folders": [os.path.relpath(one, folder) for one in folders],
                "files": {
                    os.path.relpath(path, folder): [_digest(_read(path)), _digest(data)]
                    for path, data in writes.items()
                },
            }
            (folder / first.name).write_text(json.dumps(note))
        for path, data in writes.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            _staged(path, name).write_bytes(data or b"")
            if path.exists():
                shutil.copymode(path, _staged(path, name))
        first.replace(first.with_suffix(".decided"))
    finally:
        for folder in folders:
            _end(folder, name)


def recover(folder: Path) -> None:
    """Finish or undo what a writer that is no longer running has left."""
    for name in sorted(os.listdir(folder)):
        if name.startswith(_PREFIX) and name.endswith((".intent", ".decided")):
            done = _end(folder, name.rpartition(".")[0])
            log.info(f"{'Finished' if done else 'Undid'} a change to the patches that was cut off")


def _end(folder: Path, name: str) -> bool:
    note = files.read_json(folder / f"{name}.intent") or files.read_json(folder / f"{name}.decided")
    folders = [folder / one for one in note.get("folders", ["."])]
    decision = folders[0] / f"{name}.decided"
    decided: bool = decision.exists()
    for relative, (old, new) in note.get("files", {}).items():
        path = Path(os.path.normpath(folder / relative))
        staged = _staged(path, name)
        # A run that holds another of the folders may be doing the same.
        with contextlib.suppress(FileNotFoundError):
            if decided and staged.exists():
                if _digest(_read(path)) not in (old, new, None):
                    kept = path.replace(path.with_name(f"{path.name}{name}.orig"))
                    log.warn(f"{path} was edited after a run was cut off; that is now {kept.name}")
                if new:
                    staged.replace(path)
                else:
                    path.unlink(missing_ok=True)
            staged.unlink()
    for leftover in (*(one / f"{name}.intent" for one in folders), decision):
        leftover.unlink(missing_ok=True)
    return decided


def _staged(path: Path, name: str) -> Path:
    return path.with_name(f"{name}-{files.digest(path.name)[:16]}")


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _digest(data: bytes | None) -> str | None:
    return None if data is None else files.digest(data)
