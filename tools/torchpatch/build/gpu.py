"""A build for a GPU, which takes the vendor's toolkit and the compiler from the host."""

import os
import shutil
from collections.abc import Mapping

from torchpatch import files, process
from torchpatch.build.target import Target
from torchpatch.errors import Failure

SWITCHES = ("USE_CUDA", "USE_ROCM", "USE_XPU")


def is_on(value: str | None) -> bool:
    return (value or "").upper() in ("1", "ON", "YES", "TRUE", "Y")


def wanted(target: Target, *, from_archive: bool) -> list[str]:
    """The switches that are on. As upstream, a release from git takes a CUDA that is there."""
    asked = [name for name in SWITCHES if is_on(os.environ.get(name))]
    if asked and from_archive:
        raise Failure(
            f"{asked[0]} needs PyTorch's git source: the archive builds for CPU only",
            "Set PYTORCH_SRC to a checkout or a mirror, or run: make wheel",
        )
    if asked and target.toolchain == "pinned":
        raise Failure(
            f"{asked[0]} needs this machine's compiler, which the GPU's toolkit is made for",
            "Leave TOOLCHAIN unset.",
        )
    undecided = "USE_CUDA" not in os.environ and target.toolchain != "pinned"
    if not asked and undecided and target.profile == "release" and not from_archive and _nvcc():
        return ["USE_CUDA"]
    return asked


def check_nvcc(env: Mapping[str, str]) -> None:
    """Refuse a compiler that nvcc would refuse, which CMake reports only as a failed test."""
    nvcc = _nvcc()
    if nvcc is None:
        raise Failure(
            "USE_CUDA needs the CUDA toolkit, and there is no nvcc",
            "Set CUDA_HOME to the toolkit's folder.",
        )
    compiler = env.get("CUDAHOSTCXX") or env.get("CXX") or "c++"
    with files.scratch() as folder:
        (folder / "empty.cu").touch()
        command = [nvcc, "-ccbin", compiler, "-E", "empty.cu"]
        result = process.run(command, cwd=folder, env=env, check=False)
    if result.returncode:
        raise Failure(
            f"{nvcc} does not accept the compiler {compiler}",
            process.tail(result.stderr, 4),
            "Set CC and CXX to one that this CUDA supports, or USE_CUDA=0.",
        )


def _nvcc() -> str | None:
    if given := os.environ.get("CUDACXX") or os.environ.get("CMAKE_CUDA_COMPILER"):
        return shutil.which(given)
    if home := os.environ.get("CUDA_HOME"):
        return shutil.which(f"{home}/bin/nvcc")
    return shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
