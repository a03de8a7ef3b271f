"""What a wheel was made from, as recorded inside it."""

import dataclasses
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torchpatch.errors import Failure
from torchpatch.series.patch import Patch
from torchpatch.wheels.installed import site_of
from torchpatch.wheels.wheelzip import WheelReader

MANIFEST = "torch/torchpatch.json"
FORMAT = 1


@dataclass(frozen=True)
class PatchRecord:
    name: str
    sha256: str
    subject: str
    upstream_status: str | None
    extra: bool


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str


@dataclass(frozen=True)
class Manifest:
    version: str
    """The wheel's whole version."""
    base: Mapping[str, str]
    """`version` and `commit` of the pin, and `fork` where BASE was given."""
    source: str
    """git, archive or wheel."""
    synthetic_base: bool
    profile: str
    """dev, release, or wheel for the official binaries."""
    series_hash: str
    patches: tuple[PatchRecord, ...]
    left_out: tuple[LeftOut, ...] = ()
    local_changes: tuple[str, ...] = ()
    """Files that differed in the checkout from what the patch files give."""
    toolchain: Mapping[str, str] = field(default_factory=dict)
    cxx11_abi: bool | None = None

    def to_json(self) -> bytes:
        return json.dumps({"format": FORMAT} | dataclasses.asdict(self), indent=2).encode() + b"\n"


def patch_record(patch: Patch) -> PatchRecord:
    return PatchRecord(patch.name, patch.sha256, patch.subject, patch.trailers.status, patch.extra)


def local_version(profile: str, series_hash: str) -> str:
    # The letter keeps a hash of digits alone from being read as a number.
    return f"torchpatch.{profile}.s{series_hash[:10]}"


def stamp_version_file(text: bytes, version: str) -> bytes:
    """torch/version.py with `version` in it."""
    return re.sub(rb"(?m)^(__version__ = )[^\r\n]*", rb"\1" + repr(version).encode(), text)


def stamp_metadata(text: bytes, version: str) -> bytes:
    return re.sub(rb"(?m)^Version: [^\r\n]*", b"Version: " + version.encode(), text, count=1)


def read_manifest(path: Path) -> Manifest:
    """The manifest of a wheel, of an environment's folder, or of an interpreter's torch."""
    data = _manifest_bytes(path)
    if data is None:
        raise Failure(f"{path} has no PyTorch that torchpatch made")
    try:
        record = json.loads(data)
        if record.pop("format") > FORMAT:
            raise Failure(f"{path} was made by a later torchpatch", "Upgrade this one.")
        record["patches"] = tuple(PatchRecord(**one) for one in record["patches"])
        record["left_out"] = tuple(LeftOut(**one) for one in record["left_out"])
        record["local_changes"] = tuple(record["local_changes"])
        return Manifest(**record)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Failure(f"the manifest of {path} is damaged") from None


def _manifest_bytes(path: Path) -> bytes | None:
    if not path.exists():
        raise Failure(f"{path} does not exist")
    if path.suffix == ".whl":
        with WheelReader(path) as wheel:
            return wheel.read(MANIFEST) if MANIFEST in wheel.NameToInfo else None
    if path.is_dir():
        candidates = [path / MANIFEST, *path.glob(f"lib/python*/site-packages/{MANIFEST}")]
    else:
        site = site_of(path)
        candidates = [site / MANIFEST] if site else []
    return next((one.read_bytes() for one in candidates if one.is_file()), None)
