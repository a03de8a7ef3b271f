"""Runs the scripts in tools/bench, giving each the environments that it declares."""

import contextlib
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments, process
from torchpatch.build import toolchain
from torchpatch.build.target import Target
from torchpatch.build.wheel import build_wheel
from torchpatch.errors import Failure
from torchpatch.project import PACKAGE
from torchpatch.series.load import Selection
from torchpatch.source import official
from torchpatch.source.base import Source
from torchpatch.testing import runtime
from torchpatch.tree.apply import apply
from torchpatch.wheels.repack import patched_wheel

_FLAGS = {"stock": "--stock", "wheel": "--patched", "build": "--patched", "tree": "--tree"}


@dataclass(frozen=True)
class Benchmark:
    script: Path
    needs: Sequence[str]
    """From `# Needs:`: the official wheel, ours from `wheel` or `build`, or the checkout."""
    quick: Sequence[str] | None
    """From `# Quick:`: the options for its smallest size, if it has one that takes seconds."""


def find(root: Path) -> dict[str, Benchmark]:
    found = {}
    for script in sorted(root.glob("tools/bench/[!_]*.py")):
        declared = dict(re.findall(r"(?m)^# (Needs|Quick):(.*)$", script.read_text()))
        needs = declared.get("Needs", "").split()
        if unknown := set(needs) - _FLAGS.keys():
            raise Failure(f"{script} needs {min(unknown)}, which is none of {', '.join(_FLAGS)}")
        quick = shlex.split(declared["Quick"]) if "Quick" in declared else None
        found[script.stem] = Benchmark(script, needs, quick)
    if not found.pop("measure", None):
        raise Failure("the benchmarks are not installed with the tool", "Run them in a clone.")
    return found


@dataclass(frozen=True)
class Bench:
    target: Target
    selection: Selection
    source: Source
    dist: Path

    def run(self, benchmark: Benchmark, options: Sequence[str]) -> None:
        env = environments.clean_variables() | {"PYTHONPATH": str(PACKAGE.parent)}
        env |= {"LINE": self.selection.folder.name, "PROFILE": self.target.profile}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        if "stock" in benchmark.needs:  # For Inductor and extensions.
            target = self.target
            env |= toolchain.compiler_variables(target.cache, target.python, target.toolchain)
        with contextlib.ExitStack() as stack:
            given = [f"{_FLAGS[need]}={self._provide(need, stack)}" for need in benchmark.needs]
            if process.passthrough([sys.executable, benchmark.script, *given, *options], env=env):
                raise Failure(f"the benchmark {benchmark.script.stem} failed")

    def _provide(self, need: str, stack: contextlib.ExitStack) -> Path:
        target, series = self.target, self.selection.load()
        folder = target.cache.environment(f"bench-{need}-{series.line}")
        if need in ("tree", "build"):
            applied = apply(self.selection, self.source, allow_rewritten=True)
            if need == "tree":
                return applied.checkout.path
            wheel = origin = build_wheel(target, applied, self.dist)
        else:
            wheel = origin = official.obtain(target.cache, series.pin, target.python)
        if need == "wheel":
            wheel = patched_wheel(target.cache, series, origin, self.dist)[0]
            folder = runtime.line_environment(target, series)
        return stack.enter_context(runtime.installed(target, series, folder, wheel, origin))
