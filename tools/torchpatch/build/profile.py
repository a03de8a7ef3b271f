"""What is handed to PyTorch's build, for each profile, toolchain and kind of source."""

import os
import platform
import re
import shutil
from collections.abc import Mapping

from torchpatch import environments
from torchpatch.build import gpu
from torchpatch.build.gpu import is_on
from torchpatch.build.site import Site
from torchpatch.build.target import Target
from torchpatch.project import PACKAGE
from torchpatch.series.pin import Pin

_OPTIONAL = (
    "USE_FBGEMM", "USE_ITT", "USE_KINETO", "USE_MKLDNN", "USE_NNPACK", "USE_PYTORCH_QNNPACK",
    "USE_XNNPACK",
)  # fmt: skip
_SHIPPED = ("USE_KINETO", "USE_MKLDNN", "USE_PYTORCH_QNNPACK")
_FEATURES = re.compile(
    r"USE_\w+|_GLIBCXX_USE_CXX11_ABI|TORCH_\w+_ARCH_LIST|PYTORCH_ROCM_ARCH|BLAS|ATEN_THREADING"
    r"|BUILD_(BINARY|CUSTOM_PROTOBUF|FUNCTORCH|LAZY_TS_BACKEND|SHARED_LIBS|TEST)"
    r"|(CUDA|CUDNN|NCCL|MKL|INTEL)_(\w+_)?(DIR|HOME|ROOT|LIBRARY|COMPILER|THREADING)"
    r"|PYTORCH_EXTRA_INSTALL_REQUIREMENTS"
)
_TOOLCHAIN = re.compile(
    r"CMAKE_\w+|CC|CXX|CUDACXX|CUDAHOSTCXX|(C|CXX|CPP|LD)FLAGS|DEBUG|REL_WITH_DEB_INFO"
    r"|CPATH|C(PLUS)?_INCLUDE_PATH|LIBRARY_PATH"
)


def configuration(target: Target, pin: Pin, site: Site) -> dict[str, str]:
    """The variables that decide what is compiled, and how. The user's own come last."""
    x86, dev = platform.machine() == "x86_64", target.profile == "dev"
    on = gpu.wanted(target, from_archive=site.from_archive)
    chosen = {name: str(int(name in on)) for name in gpu.SWITCHES} | {
        "PYTORCH_BUILD_VERSION": pin.version,
        "PYTORCH_BUILD_NUMBER": "1",
        "BUILD_TEST": "0",
        # Any value here stops 2.6.0's setup.py from looking for the submodules in git.
        "USE_SYSTEM_LIBS": "0",
        "USE_VULKAN": "0",
    }
    project = "Torch" if site.back_end == "setuptools" else "torch"
    chosen[f"CMAKE_PROJECT_{project}_INCLUDE"] = str(site.folder / "project.cmake")
    if site.tools or shutil.which("ccache"):
        chosen |= {f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("C", "CXX")}
    if x86 and pin.version.startswith("2.6."):
        chosen["_GLIBCXX_USE_CXX11_ABI"] = "0"  # As in the official wheel.
    if dev or site.from_archive:
        chosen |= dict.fromkeys(_OPTIONAL, "0") | {"USE_DISTRIBUTED": "1", "USE_GLOO": "1"}
        chosen |= {} if dev else dict.fromkeys(_SHIPPED, "1")
    if site.from_archive or (dev and site.tools):
        chosen["USE_TENSORPIPE"] = "0"
    if dev:
        # Every other build type gets -O2 from PyTorch's CMake files.
        chosen["CMAKE_BUILD_TYPE"] = "Debug"
        chosen |= {f"CMAKE_{language}_FLAGS_DEBUG": "-O0 -g0" for language in ("C", "CXX")}
    if x86 and not (dev and site.tools):
        chosen |= {"BLAS": "MKL", "USE_STATIC_MKL": "1"}
    if site.tools:
        strip = "" if os.environ.get("USE_CUSTOM_DEBINFO") else " -Wl,-s"
        chosen.setdefault("BLAS", "OpenBLAS")
        chosen |= {"CC": str(site.tools.clang[0]), "CXX": str(site.tools.clang[1])}
        chosen |= {"CXXFLAGS": "-Xclang -fno-pch-timestamp", "LDFLAGS": f"-fuse-ld=mold{strip}"}
        chosen |= {"USE_MPI": "0", "USE_NUMA": "0"}
        # The headers were chosen for this release with these features. distcc sends
        # preprocessed text, in which a precompiled header has no place.
        if (dev or site.from_archive) and pin.version.startswith("2.6."):
            chosen["USE_PRECOMPILED_HEADERS"] = "0" if target.distcc_hosts else "1"
    for name, value in os.environ.items():
        if _FEATURES.fullmatch(name) or (not site.tools and _TOOLCHAIN.fullmatch(name)):
            chosen[name] = value
    return chosen


def precompiles(pin: Pin, site: Site, chosen: Mapping[str, str]) -> bool:
    """Whether our wider precompiled headers are used, and with them the batches."""
    wanted = is_on(chosen.get("USE_PRECOMPILED_HEADERS"))
    return wanted and site.tools is not None and pin.version.startswith("2.6.")


def cmake_script(target: Target, pin: Pin, site: Site, chosen: Mapping[str, str]) -> bytes:
    """What CMake includes right after PyTorch's project() call."""
    used = {
        "common": True,
        "clang": site.tools is not None,
        "portable": site.tools is not None,
        "headers": precompiles(pin, site, chosen),
        "dev": target.profile == "dev",
        "release": target.profile == "release" and site.from_archive,
    }
    paths = (PACKAGE / "build/data" / f"{name}.cmake" for name in used if used[name])
    return b"\n".join(path.read_bytes() for path in paths)


def environment(target: Target, site: Site, chosen: Mapping[str, str]) -> dict[str, str]:
    """All the variables of the build's processes."""
    env = {
        name: value
        for name, value in environments.activated(site.python).items()
        if not _TOOLCHAIN.fullmatch(name) and not name.startswith("GIT_")
    }
    # The mirror is no checkout, and must not be taken for part of one that holds the cache.
    env["GIT_CEILING_DIRECTORIES"] = str(site.folder)
    if target.cache.offline:
        env["GIT_ALLOW_PROTOCOL"] = "file"
    if site.tools:
        env["PATH"] = os.pathsep.join([str(site.tools.programs), env["PATH"]])
        env["TORCHPATCH_PYTHON_HEADERS"] = str(site.tools.python_headers)
    return env | dict(chosen) | cache_variables(target, site)


def cache_variables(target: Target, site: Site) -> dict[str, str]:
    """Settings under which ccache's results hold for any machine and any home folder."""
    env = {
        "CCACHE_BASEDIR": str(target.cache.root),
        "CCACHE_DEPEND": "1",
        "CCACHE_DIR": os.environ.get("CCACHE_DIR", str(target.cache.ccache)),
        "CCACHE_INODECACHE": "1",
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_PCH_EXTSUM": "1",
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime,locale,pch_defines,time_macros",
    }
    if site.tools:
        env["CCACHE_COMPILERCHECK"] = f"string:{site.tools.root.name}"
        # Here these only name the precompiled header, by a path that ccache leaves absolute.
        # Its checksum stands for it.
        env["CCACHE_IGNOREOPTIONS"] = "-Xclang"
    if (remote := target.remote_cache) and not target.cache.offline:
        # ccache before 4.7 knows only the second name.
        env["CCACHE_REMOTE_STORAGE"] = env["CCACHE_SECONDARY_STORAGE"] = remote
        env["CCACHE_RESHARE"] = "1"  # Share what was compiled before the setting was made, too.
    if target.distcc_hosts and not target.cache.offline:
        env["CCACHE_PREFIX"] = "distcc"
    return env
