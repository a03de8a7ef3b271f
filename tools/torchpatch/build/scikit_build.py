"""Builds a release whose back end is scikit-build-core, through its PEP 517 hook."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

from torchpatch import files
from torchpatch.build import ninja
from torchpatch.build.site import Site

_HOOK = (
    "import json, sys, scikit_build_core.build as hooks;"
    " hooks.build_wheel(sys.argv[1], json.loads(sys.argv[2]))"
)


def build(
    site: Site, env: Mapping[str, str], jobs: int, folder: Path
) -> tuple[dict[str, str], Path]:
    """Unpack the back end's wheel. Return each member's path by its name, and the metadata."""
    # PyTorch reads the environment only after project(), which is too late for these.
    settings = {f"cmake.define.{name}": env[name] for name in env if name.startswith("CMAKE_")}
    if build_type := settings.pop("cmake.define.CMAKE_BUILD_TYPE", None):
        settings["cmake.build-type"] = build_type
    settings["build-dir"] = str(site.build)
    env = {**env, "MAX_JOBS": str(jobs), "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs)}
    ninja.watch(site, env, "Compiling", [site.python, "-c", _HOOK, folder, json.dumps(settings)])
    (wheel,) = folder.glob("*.whl")
    files.remove(site.importable)
    members = {}
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            describes = member.filename.partition("/")[0].endswith(".dist-info")
            path = Path(archive.extract(member, folder if describes else site.importable))
            if not member.is_dir() and not describes:
                path.chmod(0o755 if member.external_attr >> 16 & 0o100 else 0o644)
                members[member.filename] = str(path)
    wheel.unlink()
    (dist_info,) = folder.glob("*.dist-info")
    (dist_info / "RECORD").unlink()
    return members, dist_info
