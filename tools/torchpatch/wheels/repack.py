"""Puts the Python-only patches into an official wheel, copying every other member as it is."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from torchpatch import files, log
from torchpatch.cache import Cache
from torchpatch.series.load import Series, series_hash
from torchpatch.source import download, official
from torchpatch.wheels import manifest as manifests
from torchpatch.wheels import variant, wheelzip
from torchpatch.wheels.chain import WheelChain, wheel_chain
from torchpatch.wheels.manifest import MANIFEST, LeftOut, Manifest

PROFILE = "wheel"
_CMAKE_CONFIG = "torch/share/cmake/Torch/TorchConfig.cmake"
_OF_THE_OLD_RECORD = ("RECORD", "RECORD.jws", "RECORD.p7s")


def patched_wheel(cache: Cache, series: Series, wheel: Path, dist: Path) -> tuple[Path, WheelChain]:
    """Write `wheel`, an official one, to `dist` with the patches in it, unless it is there."""
    variant.check(cache, series.pin, wheel)
    chain = wheel_chain(cache, series, wheel)
    tags = variant.tags(chain.wheel, series.pin, download.checksum(cache, chain.wheel))
    with wheelzip.WheelReader(chain.wheel) as source:
        manifest = dataclasses.replace(
            describe(series, chain, _version(series, chain, source)),
            toolchain={"official_wheel_sha256": download.checksum(cache, wheel)},
            cxx11_abi=_cxx11_abi(source),
        )
        path = dist / f"torch-{manifest.version}-{tags}.whl"
        record = (
            cache.official(series.pin.version) / "written" / f"{files.digest(str(path))[:16]}.json"
        )
        key = files.digest(chain.head, manifest.to_json())
        with cache.locked(record):
            if not path.exists() or files.read_json(record).get(key) != files.stamp(path):
                _write(source, chain.changes(), manifest, path)
                files.write_json(record, {key: files.stamp(path)})
    patches = log.count(len(chain.patches), "patch")
    log.info(f"PyTorch {manifest.version} is {chain.wheel.name} with {patches}")
    report_left_out(chain)
    return path, chain


def describe(series: Series, chain: WheelChain, version: str) -> Manifest:
    return Manifest(
        version=version,
        base={"version": series.pin.version, "commit": series.pin.commit},
        source="wheel",
        synthetic_base=True,
        profile=PROFILE,
        series_hash=series_hash(series.pin, chain.patches),
        patches=tuple(map(manifests.patch_record, chain.patches)),
        left_out=(
            *(LeftOut(patch.name, "SKIP") for patch in series.skipped),
            *(LeftOut(patch.name, "needs a compiler") for patch in chain.left_out),
        ),
    )


def report_left_out(chain: WheelChain) -> None:
    if chain.left_out:
        names = "".join(f"\n  {patch.name}" for patch in chain.left_out)
        left_out = log.count(len(chain.left_out), "patch")
        log.info(f"Left out {left_out} that only `make build` can compile:{names}")


def _version(series: Series, chain: WheelChain, source: wheelzip.WheelReader) -> str:
    # An index that forbids local versions leaves the variant to torch/version.py alone.
    named = re.search(rb"(?m)^__version__ = .*\+([\w.]+)", source.read(official.VERSION_FILE))
    kind = official.version_of(source).local or (named and named[1].decode())
    ours = manifests.local_version(PROFILE, series_hash(series.pin, chain.patches))
    return str(Version(f"{series.pin.version}+{'.'.join(filter(None, [kind, ours]))}"))


def _cxx11_abi(source: wheelzip.WheelReader) -> bool | None:
    """None away from Linux. Releases that have no other ABI than the new one do not name it."""
    if not {_CMAKE_CONFIG, "torch/lib/libc10.so"} <= source.NameToInfo.keys():
        return None
    return b"_GLIBCXX_USE_CXX11_ABI=0" not in source.read(_CMAKE_CONFIG)


def _write(
    source: wheelzip.WheelReader,
    changes: Mapping[str, bytes | None],
    manifest: Manifest,
    path: Path,
) -> None:
    version = manifests.stamp_version_file(source.read(official.VERSION_FILE), manifest.version)
    if official.has_crlf(source):
        changes = {
            name: re.sub(rb"\r?\n", b"\r\n", data) if data and official.is_text(data) else data
            for name, data in changes.items()
        }
    changes = {**changes, official.VERSION_FILE: version, MANIFEST: manifest.to_json()}
    old, new = source.dist_info.removesuffix("dist-info"), f"torch-{manifest.version}."
    names = [name for name in source.NameToInfo if not name.endswith("/")]
    with wheelzip.writing(path, f"{new}dist-info") as writer:
        for name in names:
            if name not in changes and not name.startswith(old):
                writer.copy(source, name)
        for name, data in changes.items():
            if data is not None:
                writer.add_bytes(name, data)
        # The folders that are named after the version: .dist-info, and any .data.
        for name in (name for name in names if name.startswith(old)):
            renamed, inner = new + name.removeprefix(old), name.removeprefix(f"{old}dist-info/")
            if inner == "METADATA":
                metadata = manifests.stamp_metadata(source.read(name), manifest.version)
                writer.add_bytes(renamed, metadata)
            elif inner not in _OF_THE_OLD_RECORD:
                writer.copy(source, name, renamed)
