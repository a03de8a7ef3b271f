"""The compiled libraries ask no more of a system than the wheel's tag says."""

import importlib.metadata
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

LIBRARIES = Path(torch.__file__).with_name("lib")
# The newest symbol versions that PEP 600's policy for manylinux_2_28 allows.
NEWEST = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}

pytestmark = pytest.mark.skipif(not shutil.which("readelf"), reason="readelf is not installed")


def readelf(*arguments):
    return subprocess.check_output(["readelf", "--wide", *arguments], text=True)


@pytest.mark.parametrize("name", ["libc10.so", "libtorch_cpu.so", "libtorch_python.so"])
def test_libstdcxx_is_the_systems(name):
    assert "[libstdc++.so.6]" in readelf("--dynamic", LIBRARIES / name)


def test_a_manylinux_2_28_wheel_needs_no_later_symbol():
    if "manylinux_2_28" not in importlib.metadata.distribution("torch").read_text("WHEEL"):
        pytest.skip("this wheel was built with its machine's own toolchain")
    listed = readelf("--version-info", *(one for one in LIBRARIES.glob("*.so*") if one.is_file()))
    needed = set(re.findall(rf"Name: ({'|'.join(NEWEST)})_([\d.]+)\s+Flags", listed))
    assert needed
    assert not [one for one in needed if tuple(map(int, one[1].split("."))) > NEWEST[one[0]]]
