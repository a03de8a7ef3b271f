"""`make wheel` against `wheel unpack`, `patch` and `wheel pack`, on the line named by LINE.

Both start from the downloaded official wheel and apply the same diff. `make wheel` is timed with
nothing else in its cache, after the series has changed, and with nothing changed.
"""

import os
import sys
import tempfile
from pathlib import Path

from measure import ROOT, Cost, measure, table

from torchpatch import environments, files, git
from torchpatch.cache import Cache, default_cache
from torchpatch.project import DEFAULT_LINE
from torchpatch.series.load import Selection
from torchpatch.source import official
from torchpatch.wheels.chain import wheel_chain

# The command line, with dist/ in a folder of the benchmark's.
TOOL = """
from pathlib import Path
from torchpatch.cli import main
from torchpatch.project import Project
main.find_project = lambda cwd: Project(Path({root!r}), cwd)
main.main()
"""
ONE_MORE_PATCH = b"--- /dev/null\n+++ b/torch/_one_more.py\n@@ -0,0 +1 @@\n+ONE_MORE = 1\n"


def by_hand(python: Path, wheel: Path, diff: bytes, folder: Path) -> Cost:
    files.write(folder / "series.diff", diff)
    steps = ('"$0" -m wheel unpack "$1"', "patch -p1 -d torch-*", '"$0" -m wheel pack torch-*')
    script = f"({' && '.join(steps)}) <series.diff"
    return measure(["sh", "-c", script, python, wheel], folder)


def main() -> None:
    cache = Cache(default_cache())
    series = Selection(ROOT / "patches" / (os.environ.get("LINE") or DEFAULT_LINE)).load()
    wheel = official.obtain(cache, series.pin, Path(sys.executable))
    chain = wheel_chain(cache, series, wheel)
    diff = git.run(chain.repo, "diff", chain.base, chain.head, "--", "torch", "functorch").stdout
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "cache/downloads").mkdir(parents=True)
        (folder / "cache/downloads" / chain.wheel.name).symlink_to(chain.wheel)
        files.write(folder / "extra/one-more.patch", ONE_MORE_PATCH)
        command = [sys.executable, "-c", TOOL.format(root=str(ROOT)), "wheel"]
        env = os.environ | {"TORCHPATCH_CACHE": str(folder / "cache"), "SKIP": "", "EXTRA": ""}
        changed = env | {"EXTRA": str(folder / "extra")}
        costs = {
            "`make wheel`, first time": measure(command, folder, env),
            "`make wheel`, a patch changed": measure(command, folder, changed),
            "`make wheel`, nothing changed": measure(command, folder, changed),
        }
        baseline = by_hand(
            environments.named(cache, "setuptools"), chain.wheel, diff, folder / "by-hand"
        )
    rows = [["work", "seconds", "CPU seconds", "times quicker", "times less CPU", "peak MB"]]
    for work, cost in ({"`wheel unpack`, `patch`, `wheel pack`": baseline} | costs).items():
        times = (cost.seconds, cost.cpu_seconds)
        ratios = (baseline.seconds / cost.seconds, baseline.cpu_seconds / cost.cpu_seconds)
        rows.append([work, *(f"{one:.1f}" for one in (*times, *ratios)), f"{cost.megabytes:.0f}"])
    table(*rows)


if __name__ == "__main__":
    main()
