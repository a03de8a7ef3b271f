"""Builds a miniature in a cache of its own, with the toolchain of the user's."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import miniature

from support import Project
from torchpatch.build import toolchain
from torchpatch.cache import Cache, default_cache

SHARED = Cache(default_cache())


def tools():
    return toolchain.ensure(SHARED, Path(sys.executable))


def share_toolchains(cache):
    cache.mkdir(exist_ok=True)
    (cache / "toolchains").symlink_to(tools().root.parent)


def prepared(folder, monkeypatch, files):
    monkeypatch.setenv("UV_CACHE_DIR", os.environ.get("UV_CACHE_DIR", str(SHARED.uv)))
    for name in ("CCACHE_DIR", "CC", "CXX"):
        monkeypatch.delenv(name, raising=False)
    project = Project(folder, files)
    share_toolchains(project.cache)
    project.add_patch("answer.patch", {"torch/csrc/file0.cpp": miniature.source(0, 42)})
    return project


def build(project, **variables):
    return Path(project.run("build", **variables).stdout.splitlines()[-1])


def evaluate(wheel, expression, **variables):
    folder = wheel.with_suffix("")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    command = [sys.executable, "-c", f"import torch; print({expression})"]
    return subprocess.check_output(
        command, cwd=folder, env=os.environ | variables, text=True
    ).strip()
