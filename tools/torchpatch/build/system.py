"""What a build needs from the machine: packages, cores, memory and disk."""

import contextlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from torchpatch import log, process
from torchpatch.build.site import Site
from torchpatch.build.target import Target
from torchpatch.errors import Failure
from torchpatch.source import debian

GIB = 1 << 30
MEMORY_PER_JOB = {"dev": 2 * GIB, "release": 3 * GIB}
DISK_FOR_COLD_BUILD = 6 * GIB
CLANG = "clang-19", "clang++-19"


def needed_packages(target: Target, *, from_archive: bool) -> dict[str, str]:
    """Debian's package names, each with a program or a file pattern that shows it is there."""
    packages = {"ccache": "ccache", "g++": "g++"}
    if from_archive or target.profile == "dev":
        packages |= {
            "clang-19": CLANG[1],
            "libomp-19-dev": "usr/lib*/llvm*19/lib*/libomp.so",
            "libopenblas-dev": "usr/lib*/**/libopenblas.so",
            "mold": "mold",
        }
    if from_archive:
        packages["libuv1-dev"] = "usr/include/uv.h"
    if target.distcc_hosts:
        packages["distcc"] = "distcc"
    if target.python.resolve().parent == Path("/usr/bin"):
        packages["python3-dev"] = f"usr/include/{target.python.resolve().name}/Python.h"
    return packages


def ensure_packages(target: Target, packages: Mapping[str, str]) -> None:
    """Install those that are missing, or else name the one command that would."""
    missing = [name for name, sign in packages.items() if not _present(sign)]
    if not missing:
        return
    names = " ".join(missing)
    if not debian.mirrors(None):
        raise Failure(
            f"system packages are missing: {names}",
            "Those are Debian's names; install your system's own.",
        )
    advice = f"Run: sudo apt-get update && sudo apt-get install {names}"
    root = [] if os.geteuid() == 0 else ["sudo", "-n"]
    allowed = not root or (
        shutil.which("sudo") and not process.run([*root, "true"], check=False).returncode
    )
    if target.cache.offline or not allowed:
        raise Failure(f"system packages are missing: {names}", advice)
    log.info(f"Installing system packages: {names}")
    apt = [
        *root,
        "env",
        "DEBIAN_FRONTEND=noninteractive",
        "apt-get",
        "-qq",
        "-oDPkg::Lock::Timeout=600",
    ]
    process.run([*apt, "update"], check=False)
    result = process.run([*apt, "install", "-y", "--no-install-recommends", *missing], check=False)
    if result.returncode:
        raise Failure(f"could not install {names}", process.tail(result.stderr, 5), advice)


def _present(sign: str) -> bool:
    if "/" not in sign:
        return bool(shutil.which(sign))
    return any(any(Path("/").glob(sign.replace("/**", depth))) for depth in ("", "/*"))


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
