"""Makes a stand-in for PyTorch's git repository from a line's archives, and prints its commit.

    .venv/bin/python scripts/make_stand_in.py patches/2.6.0 FOLDER [DEBIAN_MIRROR]

FOLDER/pytorch.git has each third party as a real submodule at upstream's path. Their versions
are the archives', not upstream's, so the patches that those versions need are part of the commit.
It also lists submodules that no dev build uses, at addresses that do not exist.
"""

import itertools
import sys
from collections.abc import Iterable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))

from torchpatch import git
from torchpatch.build import recipe
from torchpatch.cache import Cache, default_cache
from torchpatch.git import editing
from torchpatch.series.load import Selection
from torchpatch.series.mail import MAINTAINERS
from torchpatch.series.pin import Part
from torchpatch.source import debian, unpack

BRANCH = "refs/heads/main"
UNUSED = ("XNNPACK", "cutlass", "fbgemm", "googletest", "ideep", "opentelemetry-cpp", "tensorpipe")


def make_repo(repo: Path, parts: Iterable[Part], mirror: str | None) -> str:
    cache = Cache(default_cache())
    members = (unpack.members(debian.obtain(cache, part, mirror), part) for part in parts)
    git.init(repo, "main", bare=True)
    return git.import_root_commit(repo, BRANCH, "Import", MAINTAINERS, itertools.chain(*members))


def main(line: str, folder: str, mirror: str | None = None) -> None:
    series, top = Selection(Path(line).resolve()).load(), Path(folder).resolve() / "pytorch.git"
    assert series.pin.archive
    parts = series.pin.archive.parts_for("dev")
    commits = {f"third_party/{name}": "1" * 40 for name in UNUSED}
    for path in dict.fromkeys(part.into for part in parts):
        own = (part for part in parts if part.into == path)
        commits[path] = make_repo(top.with_name(f"{Path(path).name}.git"), own, mirror)
    imported = make_repo(top, [series.pin.archive.source], mirror)
    listed = "".join(
        f'[submodule "{path}"]\n\tpath = {path}\n\turl = ../{Path(path).name}.git\n'
        for path in commits
    )
    texts = {".gitmodules": listed, ".gitignore": "__pycache__/\n/compile_commands.json\n"}
    entries = {path: git.Entry(git.SUBMODULE, commit) for path, commit in commits.items()}
    for name, text in texts.items():
        entries[name] = git.Entry(git.FILE, git.write_blob(top, text.encode()))
    with git.temporary_index(top, recipe.adapt(top, imported, series, ["archive"])) as index:
        git.update_index(top, index, entries)
        tree = git.write_tree(top, index)
    commit = git.commit_tree(top, tree, imported, b"Add the submodules", MAINTAINERS, MAINTAINERS)
    editing.set_ref(top, BRANCH, commit, "commit")
    print(commit)


if __name__ == "__main__":
    main(*sys.argv[1:])
