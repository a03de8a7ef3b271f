"""The C++ classes that upstream's torchbind tests load. Neither a wheel nor our build has them."""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from torchpatch import files, log, process

SOURCE = "test/cpp/jit/test_custom_class_registrations.cpp"
HEADER = "test/cpp/jit/test_custom_class_registrations.h"
_LIBRARY = "libtorchbind_test.so"


def is_loaded_by(test: bytes) -> bool:
    return b"torchbind_impls" in test or b"libtorchbind_test" in test


@contextlib.contextmanager
def provided(torch: Path, tests: Path, library: Path) -> Iterator[None]:
    """Put `library` where the tests seek it, outside torch/lib, compiling it if need be."""
    package = torch / "torch"
    if (package / "lib" / _LIBRARY).exists():
        yield
        return
    if not library.exists():
        _compile(package, tests, library)
    link = package / "build" / "lib" / _LIBRARY
    with files.replacing(link) as partial:
        partial.symlink_to(library)
    try:
        yield
    finally:
        link.unlink(missing_ok=True)
        files.prune_empty_parents(link, package)


def _compile(package: Path, tests: Path, library: Path) -> None:
    log.info(f"Compiling {_LIBRARY}")
    found = shutil.which("c++") or shutil.which("clang++") or "c++"
    compiler = shlex.split(os.environ.get("CXX") or shlex.quote(found))
    config = package / "share/cmake/Torch/TorchConfig.cmake"
    settings = config.read_text() if config.exists() else ""
    abi = re.findall(r"-D_GLIBCXX_USE_CXX11_ABI=\d", settings)
    stated = re.search(r"CXX_STANDARD (\d+)", settings)
    standard = f"-std=c++{stated[1] if stated else 17}"
    includes = [tests, package / "include", package / "include/torch/csrc/api/include"]
    with files.replacing(library) as partial:
        process.run(
            [
                *compiler, standard, "-shared", "-fPIC", "-w", "-DNDEBUG", *abi[:1],
                *(f"-I{folder}" for folder in includes), tests / SOURCE,
                f"-L{package / 'lib'}", "-ltorch_cpu", "-lc10", "-o", partial,
            ]
        )  # fmt: skip
