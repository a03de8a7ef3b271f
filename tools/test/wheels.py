"""A tiny stand-in for an official wheel, and a project that pins it."""

import base64
import csv
import hashlib
import io
import zipfile

from packaging import tags

from support import LINE, UPSTREAM_FILES, Project, numbered

NAME = f"torch-{LINE}-cp311-cp311-win_amd64.whl"
LIBRARY = bytes(range(256)) * 64
PYTHON_FILES = {name: text for name, text in UPSTREAM_FILES.items() if name.endswith(".py")}
UPSTREAM_TEST = {"test/test_old.py": numbered("old")}


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def make_wheel(path, changes=None, *, version=LINE, variant="+cu124", newline="\n"):
    """`changes` replace members; None removes one."""
    info = f"torch-{version}.dist-info"
    members = PYTHON_FILES | {
        "torch/version.py": f"__version__ = '{LINE}{variant}'\nhip = None\n",
        "torch/lib/libtorch.so": LIBRARY,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
    }
    members = {
        name: data if isinstance(data, bytes) else data.replace("\n", newline).encode()
        for name, data in (members | (changes or {})).items()
        if data is not None
    }
    rows = [f"{name},{record_hash(data)},{len(data)}\n" for name, data in members.items()]
    members[f"{info}/RECORD"] = "".join(rows) + f"{info}/RECORD,,\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def pinned_project(folder):
    """A project whose official wheel, which suits this interpreter, is in the cache."""
    project = Project(folder, UPSTREAM_FILES | UPSTREAM_TEST)
    name = f"torch-{LINE}-{next(iter(tags.cpython_tags()))}.whl"
    project.official = make_wheel(project.cache / "downloads" / name)
    checksum = hashlib.sha256(project.official.read_bytes()).hexdigest()
    with (project.line / "base.toml").open("a") as pin:
        pin.write(f'[wheels]\n"{name}" = "{checksum}"\n')
    return project


def read_wheel(path):
    """The members, once RECORD is seen to list each of them rightly."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
        assert len(members) == len(archive.namelist())
    record = f"torch-{path.name.split('-')[1]}.dist-info/RECORD"
    rows = sorted(csv.reader(io.StringIO(members[record].decode())))
    assert rows == sorted(
        [name, "", ""] if name == record else [name, record_hash(data), str(len(data))]
        for name, data in members.items()
    )
    return members
