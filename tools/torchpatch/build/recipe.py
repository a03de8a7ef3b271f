"""What a build from the archive needs in place of the submodules."""

import platform
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.build.site import Site
from torchpatch.build.target import Target
from torchpatch.errors import Failure
from torchpatch.series.load import Series, read_folder
from torchpatch.series.pin import Archive
from torchpatch.source import debian, unpack
from torchpatch.tree import disk, mirror
from torchpatch.tree.chain import apply_change


def adapt_tree(repo: Path, tree: str, series: Series) -> str:
    """`tree` with the changes that only the archive's third-party versions need."""
    folder = series.folder / "archive"
    if not folder.is_dir():
        return tree
    with git.temporary_index(repo, tree) as index:
        for patch in read_folder(folder):
            for change in patch.changes:
                apply_change(repo, index, patch, change, f"the archive's recipe {patch.path}")
        return git.text(repo, "write-tree", index=index)


def unpack_third_party(target: Target, archive: Archive, site: Site) -> None:
    """Put each pinned archive in its place in the mirror, once."""
    record = site.folder / "third-party.json"
    done = files.read_json(record) if site.source.exists() else {}
    for part in archive.parts_for(target.profile):
        key = f"{part.into} {part.name}"
        if done.get(key) == repr(part):
            continue
        if part.name.endswith("_amd64.deb") and platform.machine() != "x86_64":
            raise Failure(
                "the archive builds on x86-64 only", "Set PYTORCH_SRC to a git checkout or mirror."
            )
        log.progress(f"Unpacking {part.name}")
        for name, mode, data in unpack.members(debian.obtain(target.cache, part, None), part):
            path = site.source / part.into / name
            if disk.entry_on_disk(path) != git.Entry(mode, disk.blob_id(data)):
                mirror.put(path, mode, data)
        done[key] = repr(part)
        files.write_json(record, done)
