"""A PyTorch in miniature: the same build interface, and a few small files to compile."""

import re

from torchpatch.project import PACKAGE

SOURCES = 24

SETUP = """
import os, subprocess, sys
from setuptools import setup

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

INIT = """
import ctypes, os
from torch.version import __version__
library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib/libtorch_python.so"))
"""


def source(number, value):
    return (
        f'#include <ATen/ATen.h>\nextern "C" int value{number}() {{ return {value} + OFFSET; }}\n'
    )


def files():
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
        **{f"torch/csrc/file{number}.cpp": source(number, 1) for number in range(SOURCES)},
    }
