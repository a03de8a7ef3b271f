"""What a build needs from the machine: an interpreter, programs, cores, memory and disk."""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from torchpatch import environments
from torchpatch.build import gpu, toolchain
from torchpatch.build.site import Site
from torchpatch.build.target import Target
from torchpatch.errors import Failure
from torchpatch.series.pin import Pin
from torchpatch.source import official

GIB = 1 << 30
MEMORY_PER_JOB = {"dev": 2 * GIB, "release": 3 * GIB}
DISK_FOR_COLD_BUILD = 6 * GIB


def require_python(target: Target, pin: Pin) -> None:
    """A release supports the interpreters that it has official wheels for."""
    supported = official.pythons(pin)
    version = ".".join(map(str, environments.python_version(target.python)))
    if supported and version not in supported:
        raise Failure(
            f"PyTorch {pin.version} does not support Python {version}",
            f"Set PYTHON to one of: {', '.join(supported)}",
            f"Without root, `uv python install {supported[-1]}` or conda gives you one.",
        )


def require_plain_path(target: Target) -> None:
    if re.search(r"[\s;:\"'$#]", str(target.cache.root)):
        raise Failure(
            f"PyTorch cannot be built under {target.cache.root}",
            "Its build splits paths at spaces and punctuation.",
            "Set TORCHPATCH_CACHE to a plainer path. The checkout may be anywhere.",
        )


def require_programs(target: Target, site: Site, chosen: Mapping[str, str]) -> None:
    """Check what the build takes from the host."""
    needed = {"distcc": "DISTCC_HOSTS"} if target.distcc_hosts else {}
    if not site.tools:
        for name, default in (("CC", "cc"), ("CXX", "c++")):
            needed[shlex.split(chosen.get(name) or default)[0]] = (
                "TOOLCHAIN=system, or a build for a GPU,"
            )
        if target.remote_cache or target.distcc_hosts:
            needed["ccache"] = "sharing work between machines"
    for program, user in needed.items():
        if not shutil.which(program):
            raise Failure(f"{user} needs {program}, which is not installed")
    headers = toolchain.own_headers(target.python)
    ours = site.tools is not None and site.tools.python_headers != headers
    if not ours and not (headers / "Python.h").exists():
        raise Failure(
            f"{headers} has no Python.h",
            "Install Python's development package, or set PYTHON to one from uv or conda.",
        )
    if gpu.is_on(chosen.get("USE_CUDA")):
        gpu.check_nvcc({**os.environ, **chosen})


def choose_jobs(target: Target) -> int:
    """JOBS, or as many compilers as both the cores and the memory allow."""
    if target.jobs:
        return target.jobs
    cores = len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    # A container is often given less than the machine has.
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, -(-quota // period))
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup", limit).read_text()))
    return max(1, min(cores, memory // MEMORY_PER_JOB[target.profile]))


def require_disk(site: Site) -> None:
    free = shutil.disk_usage(site.folder.parent).free
    if not site.build.exists() and free < DISK_FOR_COLD_BUILD:
        raise Failure(
            f"a build needs {DISK_FOR_COLD_BUILD // GIB} GiB in {site.folder.parent},"
            f" which has {free / GIB:.1f} free",
            "Free some space, or set TORCHPATCH_CACHE to a folder on another disk.",
        )
