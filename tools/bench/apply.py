"""Applying 20 and 200 patches to the real tree, against git am, quilt and StGit.

Each patch adds a line to two Python files chosen with a fixed seed. Each tool starts from
the same clean checkout, and its better of two rounds counts; StGit, the slowest, gets one.
"""

import random
import shutil
import tempfile
import time
from pathlib import Path

from measure import ROOT, TORCHPATCH, Cost, measure, table

from torchpatch import files, git
from torchpatch.series.mail import MAINTAINERS
from torchpatch.settings import Settings
from torchpatch.source.checkout import open_checkout

ENV = git.environment() | MAINTAINERS.variables("AUTHOR") | MAINTAINERS.variables("COMMITTER")


def write_patches(tree: Path, folder: Path, count: int) -> list[str]:
    sources = [path for path in sorted(tree.glob("torch/**/*.py")) if path.stat().st_size > 2000]
    chosen = random.Random(0).sample(sources, 2 * count)
    for number in range(count):
        for path in chosen[2 * number : 2 * number + 2]:
            lines = path.read_bytes().splitlines(keepends=True)
            lines.insert(len(lines) // 2, b"# change %d\n" % number)
            path.write_bytes(b"".join(lines))
        git.run(
            tree, "commit", "-m", f"Change {number}", *chosen[2 * number : 2 * number + 2], env=ENV
        )
    return [
        Path(name).name
        for name in git.text(tree, "format-patch", "-k", f"-{count}", "-o", folder).splitlines()
    ]


def from_clean(tree: Path, base: str, command: list[str | Path], folder: Path) -> Cost:
    for left in (".pc", ".git/torchpatch"):
        files.remove(tree / left)
    # StGit keeps its stack with the branch.
    git.run(tree, "checkout", "--force", "-b", f"round-{time.time_ns()}", base)
    return measure(command, tree, ENV | {"QUILT_PATCHES": str(folder), "EXTRA": "", "SKIP": ""})


def main() -> None:
    settings = Settings(ROOT, ROOT)
    checkout = open_checkout(settings.source, settings.selection.load().pin)
    base = checkout.base.commit
    with tempfile.TemporaryDirectory() as name:
        tree, folder = Path(name, "tree"), Path(name, "series")
        git.run(Path(name), "clone", "--shared", "--no-checkout", checkout.path, tree)
        files.write(tree / ".git/info/attributes", b"* -text\n")
        git.run(tree, "checkout", "-B", "bench", base)
        patches = write_patches(tree, folder, 200)
        (folder / "base.toml").write_text(f'version = "0"\ncommit = "{base}"\n')
        rows = [["patches", "tool", "seconds", "against git am", "peak MB"]]
        for count in (20, 200):
            (folder / "series").write_text("\n".join(patches[:count]) + "\n")
            commands: dict[str, list[str | Path]] = {
                "git am": ["git", "am", "-k", *(folder / one for one in patches[:count])],
                "torchpatch": [TORCHPATCH, "apply", "--series", folder, tree],
                "quilt": ["quilt", "push", "-a"],
                "StGit": ["sh", "-c", f"stg init && stg import --series {folder}/series"],
            }
            best: dict[str, Cost] = {}
            for tool, command in commands.items():
                if not shutil.which("stg" if tool == "StGit" else command[0]):
                    rows.append([str(count), tool, "not installed", "", ""])
                    continue
                tries = range(1 if tool == "StGit" else 2)
                rounds = (from_clean(tree, base, command, folder) for _ in tries)
                cost = best[tool] = min(rounds, key=lambda one: one.seconds)
                ratio = cost.seconds / best["git am"].seconds
                rows.append(
                    [
                        str(count),
                        tool,
                        f"{cost.seconds:.2f}",
                        f"{ratio:.2f}×",
                        f"{cost.megabytes:.0f}",
                    ]
                )
        table(*rows)


if __name__ == "__main__":
    main()
