"""Writes a finished build as a wheel, compressing only what changed since the last one."""

import contextlib
import os
import re
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from torchpatch import files
from torchpatch.build import libraries
from torchpatch.build.site import Site
from torchpatch.source.official import VERSION_FILE
from torchpatch.wheels import wheelzip
from torchpatch.wheels.manifest import MANIFEST, Manifest, stamp_metadata, stamp_version_file

_WHEEL = "Wheel-Version: 1.0\nGenerator: torchpatch\nRoot-Is-Purelib: false\nTag: {tag}\n"


def package(site: Site, manifest: Manifest, dist: Path) -> Path:
    listed = files.read_json(site.package / "listed.json")
    paths = listed["files"]  # Each member's path on disk, by its name in the wheel.
    last, record = site.folder / "last.whl", site.folder / "packaged.json"
    dist_info = f"torch-{manifest.version}.dist-info"
    stamped = _stamped_members(site, listed, manifest, dist_info)
    stamps = {name: _stamp(path) for name, path in sorted(paths.items()) if name not in stamped}
    key = files.digest(*stamped.values())
    known = files.read_json(record)
    if "tag" not in known or not last.exists() or known["wheel"] != _stamp(last):
        known = {}
    if known.get("key") != key or known.get("stamps") != stamps:
        with (
            ThreadPoolExecutor(1) as pool,
            wheelzip.WheelReader(last) if known else contextlib.nullcontext() as previous,
            wheelzip.writing(last, dist_info) as writer,
        ):
            tag = pool.submit(libraries.wheel_tag, site, paths)
            for name, stamp in stamps.items():
                if previous and known["stamps"].get(name) == stamp:
                    writer.copy(previous, name)
                else:
                    writer.add_file(name, paths[name])
            stamped[f"{dist_info}/WHEEL"] = _WHEEL.format(tag=tag.result()).encode()
            for name, data in stamped.items():
                writer.add_bytes(name, data)
        known = {"key": key, "stamps": stamps, "tag": tag.result(), "wheel": _stamp(last)}
        files.write_json(record, known)
    wheel = dist / f"torch-{manifest.version}-{known['tag']}.whl"
    if not (wheel.exists() and _stamp(wheel) == _stamp(last)):
        with files.replacing(wheel) as partial:
            try:
                os.link(last, partial)
            except OSError:
                shutil.copy2(last, partial)
    return wheel


def _stamp(path: Path | str) -> str:
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_mode}"


def _stamped_members(
    site: Site, listed: Mapping[str, Any], manifest: Manifest, dist_info: str
) -> dict[str, bytes]:
    """The members that name the version, which is why a new version recompiles nothing."""
    built, metadata = Path(listed["files"][VERSION_FILE]), Path(listed["dist_info"])
    version = stamp_version_file(built.read_bytes(), manifest.version)
    commit = manifest.base.get("fork", manifest.base["commit"])
    version = re.sub(rb"(?m)^git_version = .*", f"git_version = {commit!r}".encode(), version)
    # The dev profile is CMake's Debug in name only: its assertions are off, as in a release.
    if manifest.profile == "dev":
        version = version.replace(b"debug = True", b"debug = False")
    members = {VERSION_FILE: version, MANIFEST: manifest.to_json()}
    for path in sorted(path for path in metadata.rglob("*") if path.is_file()):
        members[f"{dist_info}/{path.relative_to(metadata)}"] = path.read_bytes()
    for name, path in _licences(site).items():
        members[f"{dist_info}/licenses/{name}"] = path.read_bytes()
    members[f"{dist_info}/METADATA"] = stamp_metadata(
        members[f"{dist_info}/METADATA"], manifest.version
    )
    return members


def _licences(site: Site) -> dict[str, Path]:
    """The terms of the third parties that are linked in."""
    patterns = ("LICENSE*", "COPYING*", "THIRD-PARTY-PROGRAMS")
    found = {
        str(path.relative_to(site.source)): path
        for folder in ("*", "ideep/mkl-dnn")
        for pattern in patterns
        for path in site.source.glob(f"third_party/{folder}/{pattern}")
    }
    found["LICENSES_BUNDLED.txt"] = site.source / "third_party/LICENSES_BUNDLED.txt"
    for path in site.folder.glob("env/lib/*/site-packages/mkl_static-*/LICENSE.txt"):
        found[f"third_party/mkl_static/{path.name}"] = path
    return {name: path for name, path in sorted(found.items()) if path.is_file()}
