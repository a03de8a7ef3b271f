"""The pinned compilers and libraries, installed from conda-forge into the cache."""

import contextlib
import functools
import os
import platform
import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments, files, log, process
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.project import PACKAGE
from torchpatch.source import download

CHOICES = ("pinned", "system")
LOCK = PACKAGE / "requirements/toolchain.lock"
TRIPLE = "x86_64-conda-linux-gnu"
_BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip")


@dataclass(frozen=True)
class Toolchain:
    root: Path
    python_headers: Path

    @property
    def programs(self) -> Path:
        """For PATH. Unlike `bin`, it hides none of the host's unrelated programs."""
        return self.root / "programs"

    @property
    def clang(self) -> tuple[Path, Path]:
        return self.root / "bin/clang-19", self.root / "bin/clang++-19"


def is_pinned(choice: str | None) -> bool:
    """Whether TOOLCHAIN asks for ours. Unset, it does wherever ours can run."""
    library, version = platform.libc_ver()
    new_enough = library == "glibc" and tuple(map(int, version.split(".")[:2])) >= (2, 28)
    can_run = new_enough and platform.machine() == "x86_64"
    if choice == "pinned" and not can_run:
        raise Failure(
            "the pinned toolchain needs x86-64 Linux with glibc 2.28 or later",
            "TOOLCHAIN=system takes this machine's compiler.",
        )
    return can_run and choice != "system"


def locate(cache: Cache, python: Path) -> Toolchain:
    """Where the toolchain is or would be."""
    name = _python_name(python)
    if name not in _locked():
        return Toolchain(_folder(cache, "compilers"), own_headers(python))
    return Toolchain(_folder(cache, "compilers"), _folder(cache, name) / "include" / name)


def ensure(cache: Cache, python: Path) -> Toolchain:
    """Install what is missing of it."""
    tools = locate(cache, python)
    oldest = _install(cache, "oldest-libstdcxx")
    _install(cache, "compilers")
    if (name := _python_name(python)) in _locked():
        _install(cache, name)
    # As in a manylinux image: link to the oldest libstdc++ that the wheel may meet, and take
    # from the static library only what that one lacks.
    (gcc,) = tools.root.glob(f"lib/gcc/{TRIPLE}/*")
    script = f'INPUT("{oldest.resolve()}/lib/libstdc++.so.6" "{gcc.resolve()}/libstdc++.a")\n'
    files.write(gcc / "libstdc++.so", script.encode())
    tools.programs.mkdir(exist_ok=True)
    links = {name: f"{TRIPLE}-{name}" for name in _BINUTILS} | {"ccache": "ccache"}
    for link, program in links.items():
        with contextlib.suppress(FileExistsError):
            (tools.programs / link).symlink_to(f"../bin/{program}")
    return tools


def compiler_variables(cache: Cache, python: Path, choice: str | None = None) -> dict[str, str]:
    """CC, CXX and PATH, with which Inductor and extensions find the toolchain's GCC.

    They are GCC's because users' are, and clang would bring a second OpenMP runtime into an
    official wheel. With TOOLCHAIN=system there are none.
    """
    if not is_pinned(choice):
        return {}
    tools = ensure(cache, python)
    folder = tools.root / f"gcc-for-{_python_name(python)}"
    for name in ("gcc", "g++", "c++"):
        # The host's Python.h may be missing, or need headers that the sysroot lacks.
        command = shlex.join([f"{tools.root}/bin/{TRIPLE}-{name}", f"-I{tools.python_headers}"])
        script = f'#!/bin/sh\nexec {command} "$@"\n'.encode()
        if not ((folder / name).exists() and (folder / name).read_bytes() == script):
            with files.replacing(folder / name) as partial:
                partial.write_bytes(script)
                partial.chmod(0o755)
    path = [str(folder), str(tools.programs), os.environ.get("PATH", os.defpath)]
    return {"CC": str(folder / "gcc"), "CXX": str(folder / "g++"), "PATH": os.pathsep.join(path)}


def actionlint(cache: Cache) -> Path:
    return _install(cache, "actionlint") / "bin/actionlint"


@functools.cache
def own_headers(python: Path) -> Path:
    """Where the interpreter's own Python.h is, if it has one."""
    asked = "import sysconfig; print(sysconfig.get_path('include'))"
    return Path(process.output([python, "-I", "-c", asked]))


def _python_name(python: Path) -> str:
    """As in python3.13, or python3.13t for a free-threaded one."""
    return own_headers(python).name


@functools.cache
def _locked() -> dict[str, dict[str, str]]:
    """The SHA-256 of each package by its path in the channel, for each group."""
    groups: dict[str, dict[str, str]] = {}
    for group, path, sha256 in map(str.split, LOCK.read_text().splitlines()):
        groups.setdefault(group, {})[path] = sha256
    return groups


def _folder(cache: Cache, group: str) -> Path:
    return cache.toolchain(f"{group}-{files.digest(*_locked()[group].values())[:10]}")


def _install(cache: Cache, group: str) -> Path:
    folder = _folder(cache, group)
    done = folder / "installed"
    with cache.locked(folder):
        if done.exists():
            return folder
        helper = (environments.named(cache, "conda"), "-I", PACKAGE / "build/data/conda.py")
        channel = functools.cache(lambda: process.output([*helper, "channel"]))

        def obtain(path: str, sha256: str) -> Path:
            return download.obtain(
                cache,
                Path(path).name,
                sha256,
                lambda: [channel() + path],
                "CONDA_CHANNEL_ALIAS, or channel_alias in ~/.condarc, names a mirror.",
                "TOOLCHAIN=system takes this machine's compiler instead.",
            )

        with ThreadPoolExecutor(4) as pool:
            packages = list(pool.map(obtain, *zip(*_locked()[group].items(), strict=True)))
        log.info(f"Installing {folder}")
        # Packages record their folder's path, so it cannot be filled under another name.
        files.remove(folder)
        (folder / "packages").mkdir(parents=True)
        # py-rattler goes by a file's ending, which one that the user put there may lack.
        named = [folder / "packages" / Path(path).name for path in _locked()[group]]
        for link, package in zip(named, packages, strict=True):
            link.symlink_to(package)
        result = process.run([*helper, "install", folder, *named], check=False)
        if result.returncode:
            raise Failure(
                f"could not install {folder}", process.tail(result.stderr, 3), "Run this again."
            )
        files.remove(folder / "packages")
        done.touch()
    return folder
