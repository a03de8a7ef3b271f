"""The installed PyTorch says what it was made from, and stands on its own.

`make test` and `make test-build` run this beside an expected.json that describes the wheel.
"""

import base64
import hashlib
import importlib.metadata
import json
import sys
from pathlib import Path

import torch

EXPECTED = json.loads(Path(__file__).with_name("expected.json").read_text())
PACKAGE = Path(torch.__file__).resolve().parent


def test_torch_comes_from_the_environment():
    assert PACKAGE.is_relative_to(Path(sys.prefix).resolve()), PACKAGE


def test_every_version_is_the_wheels():
    assert str(torch.__version__) == EXPECTED["version"], torch.__version__
    assert importlib.metadata.version("torch") == EXPECTED["version"]


def test_the_manifest_names_the_base_and_each_patch():
    manifest = json.loads((PACKAGE / "torchpatch.json").read_text())
    assert manifest["version"] == EXPECTED["version"], manifest
    assert manifest["series_hash"][:10] in manifest["version"], manifest
    assert manifest["base"]["commit"] == EXPECTED["commit"], manifest
    assert [[one["name"], one["sha256"]] for one in manifest["patches"]] == EXPECTED["patches"]
    if manifest["cxx11_abi"] is not None:
        assert manifest["cxx11_abi"] == torch.compiled_with_cxx11_abi()


def test_the_record_has_the_hash_of_each_python_file():
    recorded = [one for one in importlib.metadata.files("torch") if one.suffix == ".py"]
    assert recorded
    for file in recorded:
        digest = hashlib.sha256(file.read_binary()).digest()
        assert file.hash.value == base64.urlsafe_b64encode(digest).decode().rstrip("="), file


def test_no_library_is_loaded_from_a_build_folder():
    torch.ones(8, 8).matmul(torch.ones(8, 8)).sin()
    rows = (line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines())
    mapped = {Path(row[5]) for row in rows if len(row) == 6}
    assert PACKAGE / "lib" / "libtorch_cpu.so" in mapped
    folders = [Path(folder).resolve() for folder in EXPECTED["build_folders"]]
    strays = [path for path in mapped if any(map(path.is_relative_to, folders))]
    assert not strays, strays
