"""From the series to a compiled wheel."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from torchpatch import environments, files, git, log, process
from torchpatch.build import gpu, profile, submodules
from torchpatch.build.compiled import check_buildable, compiled, site_of
from torchpatch.build.editor import link_compile_commands
from torchpatch.build.package import package
from torchpatch.build.site import Site
from torchpatch.build.target import Target
from torchpatch.series.load import series_hash
from torchpatch.source.base import find_base
from torchpatch.tree import state
from torchpatch.tree.apply import Applied
from torchpatch.wheels.manifest import LeftOut, Manifest, local_version, patch_record


def build_wheel(target: Target, applied: Applied, dist: Path) -> Path:
    """Apply if needed, compile the checkout as it is, and return the wheel's path."""
    repo = applied.checkout.path
    check_buildable(target, applied.series, applied.checkout.base.origin)
    site = site_of(target, applied)
    chosen = profile.configuration(target, applied.series.pin, site)
    if site.tools and (ignored := sorted(os.environ.keys() & {"CC", "CXX"})):
        log.info(f"{' and '.join(ignored)} in the environment: used only with TOOLCHAIN=system")
    with state.locked(repo):
        tree = submodules.snapshot(repo, chosen)
    with compiled(target, applied, tree):
        manifest = _describe(target, applied, tree, site, profile.environment(target, site, chosen))
        wheel = package(site, manifest, dist)
        link_compile_commands(site, repo)
    if manifest.local_changes:
        changed = log.count(len(manifest.local_changes), "file")
        log.warn(
            f"the wheel holds changes to {changed} that no patch file has; its manifest lists them"
        )
    if target.profile == "dev":
        log.info(
            "This is a PROFILE=dev wheel: unoptimised, for tests. To ship, use PROFILE=release."
        )
    return wheel


def _describe(
    target: Target, applied: Applied, tree: str, site: Site, env: Mapping[str, str]
) -> Manifest:
    series, base = applied.series, applied.checkout.base
    local_changes = tuple(git.differences(applied.checkout.path, applied.head, tree))
    digest = series_hash(series.pin, series.patches)
    facts = {"version": series.pin.version, "commit": series.pin.commit}
    if base.commit != (find_base(applied.checkout.path, series.pin) or base).commit:
        facts["fork"] = base.commit
    if local_changes or "fork" in facts:
        digest = files.digest(digest, tree)
    cache = dict(re.findall(r"(?m)^(\w+):\w+=(.*)$", site.cmake_cache.read_text()))
    toolchain = {
        "compiler": process.output(
            [cache["CMAKE_CXX_COMPILER"], "--version"], env=env
        ).splitlines()[0],
        "python": ".".join(map(str, environments.python_version(target.python))),
        "build_type": cache.get("CMAKE_BUILD_TYPE", ""),
        "blas": cache.get("BLAS", ""),
    }
    if gpu.is_on(cache.get("USE_CUDA")):
        toolchain["cuda_architectures"] = cache.get("TORCH_CUDA_ARCH_LIST", "")
    return Manifest(
        version=f"{series.pin.version}+{local_version(target.profile, digest)}",
        base=facts,
        source=base.origin,
        synthetic_base=base.synthetic,
        profile=target.profile,
        series_hash=digest,
        patches=tuple(map(patch_record, series.patches)),
        left_out=tuple(LeftOut(patch.name, "SKIP") for patch in series.skipped),
        local_changes=local_changes,
        toolchain=toolchain,
        cxx11_abi=cache.get("GLIBCXX_USE_CXX11_ABI", "1") != "0",
    )
