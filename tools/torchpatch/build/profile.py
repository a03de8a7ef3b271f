"""What is handed to PyTorch's build, for each profile and kind of source."""

import os
import re
from collections.abc import Mapping

from torchpatch import environments
from torchpatch.build.site import Site
from torchpatch.build.system import CLANG
from torchpatch.build.target import Target
from torchpatch.errors import Failure
from torchpatch.project import PACKAGE
from torchpatch.series.pin import Pin

_GPUS = ("USE_CUDA", "USE_ROCM", "USE_XPU")
_OPTIONAL = (
    *_GPUS, "USE_FBGEMM", "USE_ITT", "USE_KINETO", "USE_MKLDNN", "USE_MPI", "USE_NNPACK",
    "USE_NUMA", "USE_PYTORCH_QNNPACK", "USE_XNNPACK",
)  # fmt: skip
_SHIPPED = ("USE_KINETO", "USE_MKLDNN", "USE_PYTORCH_QNNPACK", "USE_STATIC_MKL")
_FEATURES = re.compile(
    r"USE_\w+|_GLIBCXX_USE_CXX11_ABI|TORCH_\w+_ARCH_LIST|PYTORCH_ROCM_ARCH|BLAS|ATEN_THREADING"
    r"|BUILD_(BINARY|CUSTOM_PROTOBUF|FUNCTORCH|LAZY_TS_BACKEND|SHARED_LIBS|TEST)"
    r"|(CUDA|CUDNN|NCCL|MKL|INTEL)_(\w+_)?(DIR|HOME|ROOT|LIBRARY|COMPILER|THREADING)"
    r"|PYTORCH_EXTRA_INSTALL_REQUIREMENTS"
)
_TOOLCHAIN = re.compile(
    r"CMAKE_\w+|CC|CXX|CUDACXX|CUDAHOSTCXX|(C|CXX|CPP|LD)FLAGS|DEBUG|REL_WITH_DEB_INFO"
)


def is_on(value: str | None) -> bool:
    return (value or "").upper() in ("1", "ON", "YES", "TRUE", "Y")


def refuse_gpu_from_archive() -> None:
    for name in _GPUS:
        if is_on(os.environ.get(name)):
            raise Failure(
                f"{name} needs PyTorch's git source: the archive builds for CPU only",
                "Set PYTORCH_SRC to a checkout or a mirror, or run: make wheel",
            )


def configuration(target: Target, pin: Pin, site: Site) -> dict[str, str]:
    """The variables that decide what is compiled, and how. The user's own come last."""
    chosen = {
        "PYTORCH_BUILD_VERSION": pin.version,
        "PYTORCH_BUILD_NUMBER": "1",
        "BUILD_TEST": "0",
        # setup.py would look for the submodules in git, and any value here stops it.
        "USE_SYSTEM_LIBS": "0",
        "CMAKE_PROJECT_Torch_INCLUDE": str(site.folder / "project.cmake"),
        "CMAKE_C_COMPILER_LAUNCHER": "ccache",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
    }
    if pin.version.startswith("2.6."):
        chosen["_GLIBCXX_USE_CXX11_ABI"] = "0"  # As in the official x86-64 wheel.
    own_toolchain = site.from_archive or target.profile == "dev"
    if own_toolchain:
        chosen |= _clang_on_cpu(target)
    if site.from_archive:
        chosen |= {f"USE_SYSTEM_{name}": "1" for name in ("CPUINFO", "PYBIND11", "SLEEF")}
        chosen |= {"USE_TENSORPIPE": "0", "CMAKE_PREFIX_PATH": str(site.prefix)}
    if target.profile == "dev":
        # Every other build type gets -O2 from PyTorch's CMake files.
        chosen["CMAKE_BUILD_TYPE"] = "Debug"
        chosen |= {f"CMAKE_{language}_FLAGS_DEBUG": "-O0 -g0" for language in ("C", "CXX")}
    elif site.from_archive:
        chosen |= dict.fromkeys(_SHIPPED, "1") | {"BLAS": "MKL"}
    for name, value in os.environ.items():
        if _FEATURES.fullmatch(name) or (not own_toolchain and _TOOLCHAIN.fullmatch(name)):
            chosen[name] = value
    return chosen


def _clang_on_cpu(target: Target) -> dict[str, str]:
    strip = "" if os.environ.get("USE_CUSTOM_DEBINFO") else " -Wl,-s"
    return dict.fromkeys(_OPTIONAL, "0") | {
        "CC": CLANG[0],
        "CXX": CLANG[1],
        "CXXFLAGS": "-Xclang -fno-pch-timestamp",
        "LDFLAGS": f"-fuse-ld=mold{strip}",
        "BLAS": "OpenBLAS",
        "USE_DISTRIBUTED": "1",
        "USE_GLOO": "1",
        # distcc sends preprocessed text, in which a precompiled header has no place.
        "USE_PRECOMPILED_HEADERS": "0" if target.distcc_hosts else "1",
    }


def cmake_script(target: Target, site: Site) -> bytes:
    """What CMake includes right after PyTorch's project() call."""
    names = ["common"]
    if site.from_archive or target.profile == "dev":
        names += ["clang", "portable", "headers"]
    if target.profile == "dev":
        names.append("dev")
    if site.from_archive:
        names.append("archive")
        if target.profile == "release":
            names.append("release")
    return b"\n".join((PACKAGE / "build/data" / f"{name}.cmake").read_bytes() for name in names)


def environment(target: Target, site: Site, chosen: Mapping[str, str]) -> dict[str, str]:
    """All the variables of the build's processes."""
    inherited = {
        name: value
        for name, value in environments.activated(site.python).items()
        if not _TOOLCHAIN.fullmatch(name) and not name.startswith("GIT_")
    }
    # The mirror is no checkout, and must not be taken for part of one that holds the cache.
    env = inherited | {"GIT_CEILING_DIRECTORIES": str(site.folder)} | dict(chosen)
    return env | cache_variables(target, site)


def cache_variables(target: Target, site: Site) -> dict[str, str]:
    """Settings under which ccache's results hold for any machine and any home folder."""
    env = {
        "CCACHE_BASEDIR": str(site.folder),
        "CCACHE_DEPEND": "1",
        "CCACHE_DIR": os.environ.get("CCACHE_DIR", str(target.cache.ccache)),
        "CCACHE_INODECACHE": "1",
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_PCH_EXTSUM": "1",
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime,locale,pch_defines,time_macros",
    }
    if site.from_archive or target.profile == "dev":
        # Here these only name the precompiled header, by a path that ccache leaves absolute.
        # Its checksum stands for it.
        env["CCACHE_IGNOREOPTIONS"] = "-Xclang"
    if (remote := target.remote_cache) and not target.cache.offline:
        env["CCACHE_REMOTE_STORAGE"] = remote
        env["CCACHE_RESHARE"] = "1"  # Share what was compiled before the setting was made, too.
    if target.distcc_hosts and not target.cache.offline:
        env["CCACHE_PREFIX"] = "distcc"
    return env
