"""Copies into the wheel the shared libraries that it needs and that a system may lack.

auditwheel's `repair` does this too, but rewrites every library and the whole archive each time.
"""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from torchpatch import process
from torchpatch.errors import Failure

# What every manylinux system has, the interpreter, and the GPU vendors' own.
_PROVIDED = re.compile(
    r"(ld-linux.*|linux-vdso|lib(c|dl|gcc_s|m|mvec|nsl|pthread|resolv|rt|stdc\+\+|util|z|python[\d.]+))\.so"
    r"|lib(cu(?!rl)|nccl|nv|amd|hip|roc|rccl|hsa|MIOpen|sycl)"
)
_DEPENDENCY = re.compile(r"^\s*(\S+) => (.*?)(?: \(0x\w+\))?$", re.MULTILINE)


def bundle(members: Mapping[str, str], folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Put copies in `folder`, and return them as further members."""
    binaries = {name: path for name, path in members.items() if _is_binary(name, path)}
    own = {Path(name).name for name in binaries}
    needed: dict[str, str] = {}
    for name, path in binaries.items():
        printed = process.run(["ldd", path], env=env, check=False).stdout.decode()
        for library, found in _DEPENDENCY.findall(printed):
            if library in own or _PROVIDED.match(library):
                continue
            if found == "not found":
                raise Failure(f"{name} needs {library}, which this machine no longer has")
            needed[library] = found
    folder.mkdir(parents=True, exist_ok=True)
    added = {}
    for library, found in sorted(needed.items()):
        shutil.copyfile(found, folder / library)
        process.run(["patchelf", "--set-rpath", "$ORIGIN", folder / library], env=env)
        added[f"torch/lib/{library}"] = str(folder / library)
        if notice := _copyright_notice(Path(found).resolve()):
            added[f"torch/lib/{library}.copyright"] = str(notice)
    return added


def _is_binary(name: str, path: str) -> bool:
    if ".so" not in name and "/bin/" not in name:
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def _copyright_notice(library: Path) -> Path | None:
    """The licence terms of the Debian package that `library` came in."""
    if not shutil.which("dpkg"):
        return None
    owner = process.run(["dpkg", "--search", library], check=False).stdout.decode()
    notice = Path("/usr/share/doc", owner.partition(":")[0], "copyright")
    return notice if notice.is_file() else None
