"""A PyTorch in miniature: the same build interface, and a few small files to compile."""

import re

from torchpatch.project import PACKAGE

SOURCES = 24

SETUP = """
import os, re, subprocess, sys
from setuptools import setup

if os.path.exists(".gitmodules"):  # As later releases do, whatever the configuration uses.
    for path in re.findall(r"path = (.*)", open(".gitmodules").read()):
        assert os.path.exists(f"{path}/CMakeLists.txt"), path
if "--cmake-only" in sys.argv:
    given = [f"-D{k}={v}" for k, v in os.environ.items() if k.startswith(("CMAKE_", "USE_"))]
    prefix = f"-DCMAKE_INSTALL_PREFIX={os.getcwd()}/torch"
    sys.exit(subprocess.call(["cmake", "-GNinja", "-Bbuild", prefix, *given]))
setup(name="torch", version="2.6.0", packages=["torch"], package_data={"torch": ["lib/*.so"]})
"""

CMAKE = """
cmake_minimum_required(VERSION 3.19)
project(Torch CXX C)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH $ORIGIN)
include_directories(include)
file(GLOB sources torch/csrc/*.cpp)
# As upstream does: a kernel is included by its absolute path, and a header records the flags.
set(kernel ${CMAKE_BINARY_DIR}/kernel.cpp.DEFAULT.cpp)
file(CONFIGURE OUTPUT ${kernel} CONTENT "#include \\"${Torch_SOURCE_DIR}/kernel.cpp\\"")
set_source_files_properties(${kernel} PROPERTIES COMPILE_FLAGS -DLANES=1)
file(CONFIGURE OUTPUT generated/flags.h CONTENT "#define FLAGS \\"${CMAKE_CXX_FLAGS}\\"")
include_directories(${CMAKE_BINARY_DIR})
add_library(torch_cpu SHARED ${sources} ${kernel})
target_link_libraries(torch_cpu PRIVATE ${OpenMP_libomp_LIBRARY})
add_library(torch_python SHARED python.cpp)
target_link_libraries(torch_python PRIVATE torch_cpu)
install(TARGETS torch_cpu torch_python DESTINATION lib)
"""

PYPROJECT = """
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "torch"
version = "2.16.0"
[tool.scikit-build]
wheel.packages = ["torch"]
wheel.install-dir = "torch"
"""

# What a library of the newest release asks of the toolchain: C++20, Python, BLAS and libstdc++.
MODERN = """
#include <Python.h>
#include <cblas.h>
#include <concepts>
#include <filesystem>
#include <sstream>
extern "C" int modern() {
  std::ostringstream text;
  text << std::filesystem::path("a/b").filename().string() << PY_MINOR_VERSION;
  const double values[] = {3, 4};
  return std::integral<int> * cblas_dnrm2(2, values, 1) * text.str().size();
}
"""
MODERN_RULES = """
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
find_library(OpenBLAS_LIB openblas REQUIRED)
find_path(OpenBLAS_INCLUDE_DIR cblas.h REQUIRED)
target_sources(torch_python PRIVATE modern.cpp)
target_compile_features(torch_python PRIVATE cxx_std_20)
target_include_directories(torch_python PRIVATE ${OpenBLAS_INCLUDE_DIR})
target_link_libraries(torch_python PRIVATE Python::Module ${OpenBLAS_LIB})
add_subdirectory(third_party/gloo)
"""

INIT = """
import ctypes, os
from torch.version import __version__
library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib/libtorch_python.so"))
"""


def source(number, value):
    return (
        f'#include <ATen/ATen.h>\nextern "C" int value{number}() {{ return {value} + OFFSET; }}\n'
    )


def files(sources=SOURCES):
    headers = re.findall(r"\b[\w/]+\.h\b", (PACKAGE / "build/data/headers.cmake").read_text())
    return {
        "setup.py": SETUP,
        "CMakeLists.txt": CMAKE,
        ".gitignore": "/compile_commands.json\n",
        "python.cpp": 'extern "C" int value0();\nextern "C" int answer() { return value0(); }\n',
        "kernel.cpp": '#include <generated/flags.h>\nextern "C" int lanes() { return LANES; }\n',
        "generated/flags.h": "#error The generated header of this name comes first.\n",
        "tools/__init__.py": "",
        "tools/build_pytorch_libs.py": "",
        "torch/__init__.py": INIT,
        "torch/version.py": "__version__ = '2.6.0'\ngit_version = 'Unknown'\n",
        **{f"include/{header}": f"// {header}\n" for header in headers},
        "include/ATen/ATen.h": "#pragma once\nconstexpr int OFFSET = 0;\n",
        **{f"torch/csrc/file{number}.cpp": source(number, 1) for number in range(sources)},
    }


def later_release(version):
    """With 2.11.0's back end or with 2.16.0's. It expects the submodule third_party/gloo."""
    found = files(1) | {"modern.cpp": MODERN, "CMakeLists.txt": CMAKE + MODERN_RULES}
    if version == "2.16.0":
        rules = found["CMakeLists.txt"].replace("Torch", "torch")
        found |= {"pyproject.toml": PYPROJECT, "CMakeLists.txt": rules}
        del found["setup.py"]
    return found
