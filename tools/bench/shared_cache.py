"""What a second machine gets from a team's shared cache, on the real tree.

This machine's build fills a Redis on loopback, by making its objects again from its own ccache.
The second machine has an empty cache under another home folder, apart from the downloads.
"""

import os
import socket
import subprocess
import tempfile
from pathlib import Path

from measure import ROOT, TORCHPATCH, measure, table

from torchpatch import files
from torchpatch.build import compiled, system
from torchpatch.settings import Settings
from torchpatch.tree.apply import apply


def forget_objects(settings: Settings) -> None:
    site = compiled.site_of(settings.target, apply(settings.selection, settings.source))
    with files.locked(site.lock, "the build"):
        compiled.forget_compile(site)
        for path in site.build.rglob("*.o"):
            path.unlink()


def counters(ccache: Path) -> dict[str, int]:
    env = os.environ | {"CCACHE_DIR": str(ccache)}
    printed = subprocess.check_output(["ccache", "--print-stats"], env=env, text=True)
    return {name: int(value) for name, value in map(str.split, printed.splitlines())}


def main() -> None:
    settings = Settings(ROOT, ROOT, profile=os.environ.get("PROFILE") or "dev")
    system.ensure_packages(settings.target, {"redis-server": "redis-server"})
    build = [TORCHPATCH, "build", "--profile", settings.profile]
    measure(build, ROOT)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    env = os.environ | {"REMOTE_CACHE": f"redis://127.0.0.1:{port}"}
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL) as server,
        tempfile.TemporaryDirectory() as home,
    ):
        cache = Path(home, ".cache/torchpatch")
        try:
            forget_objects(settings)
            measure(build, ROOT, env)
            cache.mkdir(parents=True)
            (cache / "downloads").symlink_to(settings.cache / "downloads")
            second = {"TORCHPATCH_CACHE": str(cache), "CCACHE_DIR": str(cache / "ccache")}
            cost = measure(build, ROOT, env | second)
        finally:
            server.terminate()
        counts = counters(cache / "ccache")
    measure(build, ROOT)  # Puts this machine's wheel back in dist/.
    hits = counts["direct_cache_hit"] + counts["preprocessed_cache_hit"]
    total = hits + counts["cache_miss"]
    table(
        ["work", "seconds", "compiles", "from the shared cache"],
        ["a second machine", f"{cost.seconds:.0f}", str(total), f"{hits / total:.1%}"],
    )


if __name__ == "__main__":
    main()
