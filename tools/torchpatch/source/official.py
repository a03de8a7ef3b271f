"""PyTorch's official wheels: download, and the files in them that patches can change."""

import contextlib
import email.message
import platform
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from packaging import tags
from packaging.utils import parse_wheel_filename
from packaging.version import InvalidVersion, Version

from torchpatch import environments, git
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.series.pin import Pin
from torchpatch.source import index

VERSION_FILE = "torch/version.py"
PACKAGES = ("torch/", "functorch/", "torchgen/")
_BUILT = (
    "torch/bin/",
    "torch/include/",
    "torch/lib/",
    "torch/share/",
    "torch/test/",
    VERSION_FILE,
)


def _offered(pin: Pin) -> dict[tags.Tag, str]:
    return {tag: name for name in pin.wheels for tag in parse_wheel_filename(name)[3]}


def pythons(pin: Pin) -> list[str]:
    """The versions of Python that the release has wheels for, oldest first."""
    return [f"3.{minor}" for minor in sorted({int(tag.interpreter[3:]) for tag in _offered(pin)})]


def wheel_name(pin: Pin, python: Path) -> str:
    """The pinned wheel that suits `python` on this machine."""
    version = environments.python_version(python)
    offered = _offered(pin)
    for tag in tags.cpython_tags(version):
        if tag in offered:
            return offered[tag]
    raise Failure(
        f"base.toml pins no wheel of PyTorch {pin.version} for Python {version[0]}.{version[1]}"
        f" on {platform.system()} {platform.machine()}",
        *(
            [f"It pins wheels for Python {', '.join(pythons(pin))}: set PYTHON to one."]
            if offered
            else ["Give `make wheel` an official wheel with WHEEL=path, or pin one under [wheels]."]
        ),
    )


def obtain(cache: Cache, pin: Pin, python: Path) -> Path:
    """The pinned wheel for `python` on this machine."""
    return obtain_named(cache, pin, wheel_name(pin, python))


def obtain_named(cache: Cache, pin: Pin, name: str) -> Path:
    return index.obtain(cache, "torch", name, pin.wheels[name])


def is_source(name: str) -> bool:
    """Whether a wheel's member comes from the repository rather than from the compiler."""
    compiled = name.endswith((".so", ".pyd", ".dylib", ".pyc", "/"))
    return name.startswith(PACKAGES) and not name.startswith(_BUILT) and not compiled


def source_files(wheel: Path) -> Iterator[tuple[str, str, bytes]]:
    """Yield (path, git mode, data) for the wheel's source files, as the repository has them."""
    with opened(wheel) as archive:
        crlf = has_crlf(archive)
        for name in filter(is_source, archive.namelist()):
            data = archive.read(name)
            yield name, git.FILE, data.replace(b"\r\n", b"\n") if crlf and is_text(data) else data


def has_crlf(archive: zipfile.ZipFile) -> bool:
    """Whether the wheel was built from a checkout with Windows line endings."""
    return b"\r\n" in archive.read("torch/__init__.py")


def is_text(data: bytes) -> bool:
    return b"\0" not in data


@contextlib.contextmanager
def opened(wheel: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            for name in ("torch/__init__.py", VERSION_FILE, f"{dist_info(archive)}/METADATA"):
                if name not in archive.NameToInfo:
                    raise Failure(f"{wheel} is not a wheel of PyTorch: it has no {name}")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise Failure(
            f"{wheel} is damaged, or not a wheel: {error}", "Download it again."
        ) from None


def dist_info(archive: zipfile.ZipFile) -> str:
    """The name of the wheel's metadata folder."""
    folders = (name.partition("/")[0] for name in archive.namelist())
    return next((name for name in folders if name.endswith(".dist-info")), "torch.dist-info")


def version_of(archive: zipfile.ZipFile) -> Version:
    try:
        return Version(_metadata(archive).get("Version", ""))
    except InvalidVersion:
        raise Failure(f"{archive.filename} has no valid version in its METADATA") from None


def requirements(wheel: Path) -> list[str]:
    """What installing the wheel brings with it."""
    with opened(wheel) as archive:
        listed = _metadata(archive).get_all("Requires-Dist", [])
    return [one for one in listed if "extra ==" not in one]


def _metadata(archive: zipfile.ZipFile) -> email.message.Message:
    return email.message_from_bytes(archive.read(f"{dist_info(archive)}/METADATA"))
