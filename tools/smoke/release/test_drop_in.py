"""A release from the archive can stand in for the official wheel."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

EXPECTED = json.loads((Path(__file__).parents[1] / "expected.json").read_text())
EXTRAS = Path(EXPECTED["extras"])
VISION = """
import torch, torchvision
from torchvision import io, ops

boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]])
print(ops.nms(boxes, torch.tensor([0.5, 0.9, 0.7]), 0.5).tolist())
image = torch.ones(1, 1, 40, 40, requires_grad=True)
ops.roi_align(image, [boxes], 2).sum().backward()
print(round(image.grad.sum().item()))
x, weight = torch.rand(1, 2, 6, 6), torch.rand(3, 2, 3, 3)
undeformed = ops.deform_conv2d(x, torch.zeros(1, 18, 4, 4), weight)
print(torch.allclose(undeformed, torch.conv2d(x, weight)))
pixels = torch.arange(48, dtype=torch.uint8).view(3, 4, 4)
print(io.decode_png(io.encode_png(pixels)).equal(pixels))
"""


def run(*arguments, **variables):
    env = os.environ | {"PYTHONPATH": str(EXTRAS)} | variables
    result = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def stand_in_for_cuda(folder):
    """PyPI's torchvision also has CUDA operators. Give their symbols, and no others, a dummy."""
    listed = subprocess.check_output(["nm", "-Du", *EXTRAS.glob("torchvision/*.so")], text=True)
    symbols = set(re.findall(r"_ZNK?(?:2at|3c10)4cuda\w+", listed))
    for name, text in {"c10": "".join(f"long {one};" for one in symbols), "torch": ""}.items():
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / f"lib{name}_cuda.so"]
        subprocess.run(command, input=text, text=True, check=True)
    (folder / "libcudart.so.12").symlink_to(next(EXTRAS.glob("torchvision.libs/libcudart*")))


@pytest.fixture
def official_abi():
    if os.environ.get("_GLIBCXX_USE_CXX11_ABI") == "1":
        pytest.skip("the other C++ ABI was asked for")


def test_the_abi_is_the_official_wheels(official_abi):
    assert not torch.compiled_with_cxx11_abi()
    names = torch._C._PYBIND11_COMPILER_TYPE, torch._C._PYBIND11_STDLIB
    assert (*names, torch._C._PYBIND11_BUILD_ABI) == ("_gcc", "_libstdcpp", "_cxxabi1011")


def test_torchvisions_own_binaries_run(official_abi, tmp_path):
    stand_in_for_cuda(tmp_path)
    printed = run("-c", VISION, LD_LIBRARY_PATH=str(tmp_path))
    assert printed.splitlines() == ["[1, 2]", "12", "True", "True"]


def test_auditwheel_finds_it_self_contained():
    report = " ".join(run("-m", "auditwheel", "show", EXPECTED["wheel"]).split())
    needed = re.search(r'following platform tag: "manylinux_2_(\d+)', report)
    promised = re.search(r"manylinux_2_(\d+)", Path(EXPECTED["wheel"]).name)
    assert needed and promised and int(needed[1]) <= int(promised[1]), report


def test_the_licences_of_what_is_linked_in_are_carried():
    (folder,) = Path(torch.__file__).parents[1].glob("torch-*.dist-info/licenses/third_party")
    owners = {path.parent.name for path in folder.rglob("*") if path.is_file()}
    assert {"gloo", "kineto", "mkl-dnn", "mkl_static", "onnx", "protobuf"} <= owners
