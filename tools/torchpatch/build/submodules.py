"""The submodules that a configuration uses: from the checkout if it has them, else the cache."""

import fnmatch
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torchpatch import git
from torchpatch.build.gpu import is_on
from torchpatch.cache import Cache
from torchpatch.git import remotes
from torchpatch.series.mail import MAINTAINERS
from torchpatch.source import remote
from torchpatch.tree.mirror import Contents

_GPU = ("USE_CUDA", "USE_ROCM")
# A submodule is left out when all of its switches are off. One that is not listed is fetched.
_SWITCHES: dict[str, tuple[str, ...]] = {
    "android/*": (),
    "third_party/NNPACK": ("USE_NNPACK",),
    "third_party/NVTX": ("USE_CUDA",),
    "third_party/VulkanMemoryAllocator": ("USE_VULKAN",),
    "third_party/XNNPACK": ("USE_XNNPACK",),
    "third_party/aiter": ("USE_ROCM",),
    "third_party/benchmark": ("BUILD_TEST",),
    "third_party/composable_kernel": ("USE_ROCM",),
    "third_party/cudnn_frontend": ("USE_CUDA",),
    "third_party/cutlass": ("USE_CUDA",),
    "third_party/fbgemm": ("USE_FBGEMM", *_GPU),
    "third_party/fbgemm/*/composable_kernel": ("USE_ROCM",),
    "third_party/fbgemm/*/cutlass": ("USE_CUDA",),
    "third_party/flash-attention": _GPU,
    "third_party/gemmlowp": ("USE_PYTORCH_QNNPACK",),
    "third_party/googletest": ("BUILD_TEST",),
    "third_party/ideep": ("USE_MKLDNN", "USE_XPU"),
    "third_party/ittapi": ("USE_ITT",),
    "third_party/kineto/*": ("USE_KINETO",),
    "third_party/mslk": _GPU,
    "third_party/nccl/nccl": ("USE_CUDA",),
    "third_party/onnx/*": (),
    "third_party/opentelemetry-cpp": (),
    "third_party/protobuf/*": (),
    "third_party/python-peachpy": ("USE_NNPACK",),
    "third_party/tensorpipe": ("USE_TENSORPIPE",),
}
# Newer releases check that each submodule has such a file, used or not.
_LOOKED_FOR = {"third_party/fbgemm": ("CMakeLists.txt", "external/asmjit/CMakeLists.txt")}
_PLACEHOLDER = b"""message(FATAL_ERROR "torchpatch took ${CMAKE_CURRENT_LIST_DIR} for unused, "
  "and left it out. See _SWITCHES in its build/submodules.py.")
"""
_AT_ONCE = 8


def is_used(path: str, chosen: Mapping[str, str]) -> bool:
    found = (names for pattern, names in _SWITCHES.items() if fnmatch.fnmatchcase(path, pattern))
    switches = next(found, None)
    return switches is None or any(is_on(chosen.get(name, "1")) for name in switches)


def snapshot(repo: Path, chosen: Mapping[str, str], prefix: str = "") -> str:
    """A tree of the work tree as it is, in which a submodule with edits has a commit of them."""
    tree = git.snapshot(repo)
    edited = {}
    for path, commit in git.gitlinks(git.list_tree(repo, tree, folders=True)).items():
        if (repo / path / ".git").exists() and is_used(prefix + path, chosen):
            inner = snapshot(repo / path, chosen, f"{prefix}{path}/")
            if inner != git.tree_of(repo / path, commit):
                made = git.commit_tree(repo / path, inner, commit, b"Edits", *[MAINTAINERS] * 2)
                edited[path] = git.Entry(git.SUBMODULE, made)
    if not edited:
        return tree
    with git.temporary_index(repo, tree) as index:
        git.update_index(repo, index, edited)
        return git.write_tree(repo, index)


def contents(
    cache: Cache, repo: Path, tree: str, url: str, chosen: Mapping[str, str], prefix: str = ""
) -> Contents:
    """`tree`'s files and those of its submodules. `url` is where `repo` came from."""
    listed = git.list_tree(repo, tree)
    links = git.gitlinks(listed)
    entries = {prefix + name: entry for name, entry in listed.items() if name not in links}
    repositories = {prefix: repo}

    def inner(path: str) -> Contents:
        own, commit = repo / path, links[path]
        if (own / ".git").exists() and git.resolve(own, commit):
            address = remotes.origin(own) or str(own)
        else:
            wanted = remote.submodule(repo, tree, url, path, commit)
            own, address = remote.clone(cache, wanted), wanted.url
        return contents(cache, own, commit, address, chosen, f"{prefix}{path}/")

    used = [path for path in links if is_used(prefix + path, chosen)]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for found in pool.map(inner, used):
            entries |= found.entries
            repositories |= found.repositories
    if not prefix and (unused := [path for path in links if path not in used]):
        placeholder = git.Entry(git.FILE, git.write_blob(repo, _PLACEHOLDER))
        for path in unused:
            names = _LOOKED_FOR.get(path, ("CMakeLists.txt",))
            entries |= {f"{path}/{name}": placeholder for name in names}
    return Contents(entries, repositories)
