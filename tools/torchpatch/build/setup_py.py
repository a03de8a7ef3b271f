"""Builds a release that has setup.py. That configures and lists; ninja is run directly."""

from collections.abc import Mapping
from pathlib import Path

from torchpatch import files, process
from torchpatch.build import ninja
from torchpatch.build.site import Site
from torchpatch.project import PACKAGE

_LISTER = PACKAGE / "build/data/list_contents.py"
# Files whose content, not only whose name, can change what setup.py packages. So can those
# at the top.
_STARTS = ("tools/", "torchgen/", "cmake/", "aten/src/ATen/templates/", "torch/csrc/stub.c")
_ENDS = (".yaml", "CMakeLists.txt")


def configure(site: Site, env: Mapping[str, str]) -> None:
    # setup.py hands its options to CMake only when there is no cache.
    command: process.Command = [site.python, "setup.py", "build", "--cmake-only"]
    if site.cmake_cache.exists():
        command = ["cmake", "build"]
    # CMake's probes have random names, so no cache could ever serve them.
    ninja.watch(site, {**env, "CCACHE_DISABLE": "1"}, "Configuring", command)


def listing_key(entries: Mapping[str, object]) -> str:
    """A hash of all in the source that decides what `list_files` gives."""
    names = (
        f"{name} {value}"
        if name.startswith(_STARTS) or name.endswith(_ENDS) or "/" not in name
        else name
        for name, value in entries.items()
        if not name.startswith("test/")
    )
    return files.digest(_LISTER.read_bytes(), "\n".join(names))


def list_files(site: Site, env: Mapping[str, str], folder: Path) -> tuple[dict[str, str], Path]:
    """Each member's path by its name in the wheel, and the metadata, which is put in `folder`."""
    if site.tools:
        # For the one C file that setuptools compiles, with flags meant for the host's compiler.
        flags = f"-O2 -I{site.tools.python_headers}"
        env = {**env, "CFLAGS": flags, "LDSHARED": f"{env['CC']} -shared"}
    ninja.watch(site, env, "Listing the wheel's files", [site.python, _LISTER, folder])
    installed = set((site.build / "install_manifest.txt").read_text().splitlines())
    # An earlier tree may have installed headers or libraries that this one does not.
    members = {
        name: path
        for name, path in files.read_json(folder / "contents.json").items()
        if path in installed or not name.startswith(("torch/include/", "torch/lib/lib"))
    }
    (dist_info,) = folder.glob("*.dist-info")
    return members, dist_info
