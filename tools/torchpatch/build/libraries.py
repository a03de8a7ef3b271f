"""Copies into the wheel the shared libraries that it needs and that a system may lack.

auditwheel's `repair` does this too, but rewrites every library and the whole archive each time.
"""

import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from torchpatch import files, process
from torchpatch.build.site import Site
from torchpatch.errors import Failure
from torchpatch.project import PACKAGE

# What every manylinux system has, the interpreter, and the GPU vendors' own.
_PROVIDED = re.compile(
    r"(ld-linux.*|lib(c|dl|gcc_s|m|mvec|nsl|pthread|resolv|rt|stdc\+\+|util|z|python[\d.]+))\.so"
    r"|lib(cu(?!rl)|nccl|nv|amd|hip|roc|rccl|hsa|MIOpen|sycl)"
)


def forget(site: Site) -> None:
    """Take the last build's copies out of torch/lib, so that they are not listed as its own."""
    for path in site.importable.glob("torch/lib/*"):
        if path.is_symlink() and path.readlink().is_relative_to(site.package):
            path.unlink()


def bundle(site: Site, members: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    """Make the copies, link them into torch/lib, and return them as further members."""

    def patchelf(*arguments: str | Path) -> str:
        return process.output(["patchelf", *arguments], env=env)

    pending: list[tuple[Path, Path | None]] = [(path, None) for path in binaries(members)]
    known = {path.name for path, _ in pending}
    folders, added = _linked_folders(site), {}
    while pending:
        user, copy = pending.pop()
        for library in patchelf("--print-needed", user).split():
            if library in known or _PROVIDED.match(library):
                continue
            found = _find(library, user, folders, env)
            # OpenBLAS asks for GCC's OpenMP runtime, and gets LLVM's. Two copies would be two.
            name = patchelf("--print-soname", found) or library
            if copy and name != library:
                patchelf("--replace-needed", library, name, copy)
            name = name if copy else library
            if name not in known:
                known.add(name)
                made = Path(shutil.copyfile(found, site.package / name))
                patchelf("--set-rpath", "$ORIGIN", made)
                files.remove(site.importable / "torch/lib" / name)
                (site.importable / "torch/lib" / name).symlink_to(made)
                pending.append((found, made))
                added[f"torch/lib/{name}"] = str(made)
                for terms in _licences(found.resolve(), site):
                    added[f"torch/lib/{name}.licenses/{terms.name}"] = str(terms)
    return added


def wheel_tag(site: Site, members: Mapping[str, str]) -> str:
    script = PACKAGE / "build/data/wheel_tag.py"
    return process.output([site.python, "-I", script, *binaries(members)])


def binaries(members: Mapping[str, str]) -> Iterator[Path]:
    for name, path in members.items():
        if ".so" in name or "/bin/" in name:
            with open(path, "rb") as file:
                if file.read(4) == b"\x7fELF":
                    yield Path(path)


def _linked_folders(site: Site) -> list[Path]:
    """Where CMake found libraries, which need not be where the system looks for them."""
    found = re.findall(
        r"(?m)[=;](/[^;\n]+)/[^/;\n]+\.so[.\d]*(?=;|$)", site.cmake_cache.read_text()
    )
    return [*([site.tools.root / "lib"] if site.tools else []), *map(Path, dict.fromkeys(found))]


def _find(library: str, user: Path, folders: list[Path], env: Mapping[str, str]) -> Path:
    for folder in (user.parent, *folders):
        if (folder / library).exists():
            return folder / library
    printed = process.run(["ldd", user], env=env, check=False).stdout.decode()
    if found := re.search(rf"(?m)^\s*{re.escape(library)} => (/.*) \(0x\w+\)$", printed):
        return Path(found[1])
    raise Failure(f"{user} needs {library}, which is not found", "Add it to LD_LIBRARY_PATH.")


def _licences(library: Path, site: Site) -> list[Path]:
    """The terms of the toolchain's package, or of Debian's, that `library` came in."""
    if site.tools and library.is_relative_to(root := site.tools.root.resolve()):
        for record in root.glob("conda-meta/*.json"):
            names = files.read_json(record)["files"]
            if str(library.relative_to(root)) in names:
                inside = (root / name for name in names if name.startswith("share/licenses/"))
                beside = sorted((root / "licences" / record.stem).rglob("*"))
                return [path for path in (*inside, *beside) if path.is_file()]
    if not shutil.which("dpkg"):
        return []
    owner = process.run(["dpkg", "--search", library], check=False).stdout.decode()
    return list(Path("/usr/share/doc", owner.partition(":")[0]).glob("copyright"))
