"""From an edited patch to a new wheel, against git reset, git am and setup.py bdist_wheel.

The edit is an EXTRA patch that no cache has seen. It is added, with ccache made to miss the
neighbours' new batches too, and then changed five times, of which the median counts. The usual way
gets the same compiler, flags and warm ccache, in the same build folder: git's two commands are
timed in a scratch clone, and the files that they rewrite get new mtimes in the mirror before
setup.py runs there.
"""

import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from _built import built, forget_compile
from measure import ROOT, TORCHPATCH, measure, table

from torchpatch import files, git
from torchpatch.build import profile
from torchpatch.build.site import Site
from torchpatch.build.target import Target
from torchpatch.series.mail import MAINTAINERS
from torchpatch.tree.apply import Applied

EDITS = {
    "a Python patch": ("torch/hub.py", "_EDIT = {}"),
    "a patch to one `.cpp`": ("aten/src/ATen/native/Onehot.cpp", "int torchpatch_edit_{};"),
}


def write_edit(applied: Applied, folder: Path, name: str, line: str) -> None:
    first = (
        git.run(applied.checkout.path, "show", f"{applied.head}:{name}")
        .stdout.decode()
        .split("\n")[0]
    )
    added = line.format(time.time_ns() % 10**9)
    (folder / "edit.patch").write_text(
        f"--- a/{name}\n+++ b/{name}\n@@ -1 +1,2 @@\n+{added}\n {first}\n"
    )


def forget_old_batches(site: Site) -> None:
    """An earlier run has left the objects that the first change would have to make."""
    listed = json.loads((site.build / "compile_commands.json").read_text())
    for path in set(site.build.rglob("*.cpp.o")) - {site.build / one["output"] for one in listed}:
        path.unlink()


def usual_way(
    target: Target, applied: Applied, site: Site, clone: Path, edited: str, line: str
) -> float:
    patches = applied.series.patches
    chosen = profile.configuration(target, applied.series.pin, site)
    env = git.environment() | MAINTAINERS.variables("COMMITTER")
    seconds = measure(["git", "reset", "--hard", applied.checkout.base.commit], clone, env).seconds
    seconds += measure(
        ["git", "am", "-k", "--keep-cr", *(one.path for one in patches)], clone, env
    ).seconds
    with target.cache.locked(site.folder):
        original = (site.source / edited).read_bytes()
        for name in {name for patch in patches for name in patch.paths}:
            if (site.source / name).exists():
                (site.source / name).touch()
        try:
            (site.source / edited).write_bytes(
                line.format(time.time_ns() % 10**9).encode() + b"\n" + original
            )
            command = [site.python, "setup.py", "bdist_wheel", "--dist-dir", clone / "dist"]
            return (
                seconds
                + measure(command, site.source, profile.environment(target, site, chosen)).seconds
            )
        finally:
            (site.source / edited).write_bytes(original)
            forget_compile(site)


def main() -> None:
    build = [TORCHPATCH, "build"]
    target, applied, site = built()
    forget_old_batches(site)
    before = set((ROOT / "dist").iterdir())
    rows = [["work", "make build", "the usual way", "quicker by"]]
    rows.append(["nothing changed", f"{measure(build, ROOT).seconds:.1f} s", "", ""])
    with tempfile.TemporaryDirectory() as name:
        extra, clone = Path(name, "extra"), Path(name, "clone")
        extra.mkdir()
        git.run(ROOT, "clone", "--shared", applied.checkout.path, clone)
        try:
            for work, edit in EDITS.items():
                times = []
                for env in (os.environ | {"CCACHE_RECACHE": "1"}, *[None] * 5):
                    write_edit(applied, extra, *edit)
                    times.append(measure([*build, "--extra", extra], ROOT, env).seconds)
                ours = times[0], statistics.median(times[1:])
                theirs = usual_way(target, applied, site, clone, *edit)
                for which, seconds in zip(("added", "changed"), ours, strict=True):
                    figures = f"{seconds:.1f} s", f"{theirs:.0f} s", f"{theirs / seconds:.1f}×"
                    rows.append([f"{work} {which}", *figures])
                measure(build, ROOT)
        finally:
            for left in (
                *site.build.glob("lib.*"),
                *site.build.glob("bdist.*"),
                *set((ROOT / "dist").iterdir()) - before,
            ):
                files.remove(left)
    table(*rows)


if __name__ == "__main__":
    main()
