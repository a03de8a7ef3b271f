"""Runs the scripts in tools/bench, giving each the environments that it compares."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from torchpatch import environments, process
from torchpatch.build.wheel import build_wheel
from torchpatch.errors import Failure
from torchpatch.project import PACKAGE
from torchpatch.settings import Settings
from torchpatch.source import official
from torchpatch.testing import runtime
from torchpatch.tree.apply import apply
from torchpatch.wheels.repack import patched_wheel

# What each script is given: the official wheel, ours from `wheel` or `build`, or the checkout.
BENCHMARKS = {
    "apply": (),
    "repack": (),
    "loop": (),
    "cold": (),
    "shared_cache": (),
    "collectives": ("stock", "wheel"),
    "opaque": ("stock", "wheel"),
    "torch_function": ("stock", "tree"),
    "kernels": ("stock", "build"),
}


def run_benchmark(settings: Settings, name: str, options: Sequence[str] = ()) -> None:
    script = settings.root / "tools/bench" / f"{name}.py"
    if not script.exists():
        raise Failure(
            "the benchmarks are not installed with the tool", "Run them in a clone: make bench"
        )
    with contextlib.ExitStack() as stack:
        given = [word for need in BENCHMARKS[name] for word in _provide(settings, need, stack)]
        env = environments.clean_variables() | {"PYTHONPATH": str(PACKAGE.parent)}
        if process.passthrough([sys.executable, script, *given, *options], env=env):
            raise Failure(f"the benchmark {name} failed")


def _provide(settings: Settings, need: str, stack: contextlib.ExitStack) -> tuple[str, Path]:
    if need == "tree":
        return "--tree", apply(settings.selection, settings.source).checkout.path
    series = settings.selection.load()
    if need == "stock":
        wheel = official.obtain(settings.cache, series.pin, settings.python)
    elif need == "wheel":
        stock = official.obtain(settings.cache, series.pin, settings.python)
        wheel = patched_wheel(settings.cache, series, stock, settings.project.dist)[0]
    else:
        wheel = build_wheel(
            settings.target,
            apply(settings.selection, settings.source, allow_rewritten=True),
            settings.project.dist,
        )
    folder = settings.cache.environment(f"bench-{need}-{series.line}")
    python = stack.enter_context(runtime.installed(settings, folder, wheel))
    return "--stock" if need == "stock" else "--patched", python
