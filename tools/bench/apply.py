"""The CPU time of applying a series to the real tree, against git am, quilt and StGit.

Each patch adds a line to two Python files chosen with a fixed seed. Each tool starts from the
same clean checkout, and its best round counts. A second table has the cost of exporting an amend of
the top commit, by the length of the series.
"""

# Needs: tree
# Quick: --patches 2 5 --rounds 1 --others

import argparse
import difflib
import random
import shutil
import tempfile
import time
from pathlib import Path

from measure import TORCHPATCH, Cost, measure, table

from torchpatch import files, git
from torchpatch.author.render import render
from torchpatch.git import history
from torchpatch.series.mail import MAINTAINERS, Change

ENV = git.environment() | MAINTAINERS.variables("AUTHOR") | MAINTAINERS.variables("COMMITTER")
OTHERS = ("quilt", "stg")


def write_patches(tree: Path, folder: Path, count: int) -> list[Path]:
    sources = [path for path in sorted(tree.glob("torch/**/*.py")) if path.stat().st_size > 2000]
    chosen = random.Random(0).sample(sources, 2 * count)
    for number in range(count):
        diff = ""
        for path in sorted(chosen[2 * number : 2 * number + 2]):
            old = path.read_text().splitlines(keepends=True)
            new = [*old[: len(old) // 2], f"# change {number}\n", *old[len(old) // 2 :]]
            a, b = (f"{side}/{path.relative_to(tree)}" for side in "ab")
            diff += f"diff --git {a} {b}\n" + "".join(difflib.unified_diff(old, new, a, b))
        change = Change(MAINTAINERS, f"Change {number}", "", diff.encode())
        files.write(folder / f"{number:03}.patch", render([change]))
    return sorted(folder.iterdir())


def from_clean(tree: Path, base: str, command: list[str | Path], folder: Path) -> Cost:
    for left in (".pc", ".git/torchpatch"):
        files.remove(tree / left)
    # StGit keeps its stack with the branch.
    measure(["git", "checkout", "--force", "-b", f"round-{time.time_ns()}", base], tree, ENV)
    return measure(command, tree, ENV | {"QUILT_PATCHES": str(folder), "EXTRA": "", "SKIP": ""})


def export_an_amend(tree: Path, folder: Path) -> Cost:
    with (tree / "README.md").open("a") as file:
        file.write("Amended\n")
    measure(["git", "commit", "--all", "--amend", "--no-edit"], tree, ENV)
    return measure([TORCHPATCH, "export", "--series", folder, "--pytorch-src", tree], tree, ENV)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tree", type=Path, required=True)
    parser.add_argument("--patches", type=int, nargs="+", default=[20, 200])
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--others", nargs="*", default=OTHERS)
    options = parser.parse_args()
    base = history.roots(options.tree, "HEAD")[0].id
    rows = [["patches", "tool", "CPU-s", "against git am", "peak MB"]]
    exports = {}
    with tempfile.TemporaryDirectory() as name:
        tree = Path(name, "tree")
        measure(["git", "clone", "--shared", "--no-checkout", options.tree, tree], Path(name), ENV)
        files.write(tree / ".git/info/attributes", b"* -text\n")
        for count in options.patches:
            folder = Path(name, f"series-{count}")
            from_clean(tree, base, ["true"], folder)
            patches = write_patches(tree, folder, count)
            (folder / "base.toml").write_text(f'version = "0"\ncommit = "{base}"\n')
            (folder / "series").write_text("".join(f"{one.name}\n" for one in patches))
            commands: dict[str, list[str | Path]] = {
                "git am": ["git", "am", "-k", *patches],
                "quilt": ["quilt", "push", "-a"],
                "stg": ["sh", "-c", f"stg init && stg import --series {folder}/series"],
                "torchpatch": [TORCHPATCH, "apply", "--series", folder, tree],
            }
            costs = {}
            for tool, command in commands.items():
                if tool not in OTHERS or (tool in options.others and shutil.which(tool)):
                    tries = (from_clean(tree, base, command, folder) for _ in range(options.rounds))
                    costs[tool] = min(tries, key=lambda one: one.cpu_seconds)
            amends = (export_an_amend(tree, folder) for _ in range(options.rounds))
            exports[count] = min(one.cpu_seconds for one in amends)
            for tool, cost in costs.items():
                ratio = cost.cpu_seconds / costs["git am"].cpu_seconds
                figures = f"{cost.cpu_seconds:.2f}", f"{ratio:.2f}×", f"{cost.megabytes:.0f}"
                rows.append([str(count), tool, *figures])
    table(*rows)
    print()
    shortest = min(exports)
    rows = [["patches", "export, CPU-s", f"against {shortest} patches"]]
    for count, seconds in exports.items():
        rows.append([str(count), f"{seconds:.2f}", f"{seconds / exports[shortest]:.2f}×"])
    table(*rows)


if __name__ == "__main__":
    main()
