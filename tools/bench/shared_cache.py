"""What a second machine gets from a team's shared cache, on the real tree.

This machine's build fills a remote storage, here a folder, by making its objects again from its
own ccache. The second machine has an empty cache under another home folder, apart from the
downloads.
"""

import os
import subprocess
import tempfile
from pathlib import Path

from _built import built, forget_compile
from measure import ROOT, TORCHPATCH, measure, table


def counters(program: Path, ccache: Path) -> dict[str, int]:
    env = os.environ | {"CCACHE_DIR": str(ccache)}
    printed = subprocess.check_output([program, "--print-stats"], env=env, text=True)
    return {name: int(value) for name, value in map(str.split, printed.splitlines())}


def main() -> None:
    build = [TORCHPATCH, "build"]
    target, _, site = built()
    assert site.tools
    with target.cache.locked(site.folder):
        forget_compile(site)
        for path in site.build.rglob("*.o"):
            path.unlink()
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"REMOTE_CACHE": f"file:{home}/shared"}
        measure(build, ROOT, env)
        cache = Path(home, ".cache/torchpatch")
        cache.mkdir(parents=True)
        (cache / "downloads").symlink_to(target.cache.downloads)
        second = {"TORCHPATCH_CACHE": str(cache), "CCACHE_DIR": str(cache / "ccache")}
        cost = measure(build, ROOT, env | second)
        counts = counters(site.tools.programs / "ccache", cache / "ccache")
    measure(build, ROOT)  # Puts this machine's wheel back in dist/.
    hits = counts["direct_cache_hit"] + counts["preprocessed_cache_hit"]
    total = hits + counts["cache_miss"]
    table(
        ["work", "seconds", "compiles", "from the shared cache"],
        ["a second machine", f"{cost.seconds:.0f}", str(total), f"{hits / total:.1%}"],
    )


if __name__ == "__main__":
    main()
