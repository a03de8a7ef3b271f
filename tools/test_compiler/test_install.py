"""The tool as an installed package, away from any clone."""

import os
import subprocess
import sys

import miniature
import pytest
import uv
from building import share_toolchains

from support import Project, commit, git, make_repo
from torchpatch.cache import default_cache
from torchpatch.project import PACKAGE

ROOT = PACKAGE.parents[1]


@pytest.mark.parametrize("route", ["package", "git URL"])
def test_installed_tool_applies_and_builds(tmp_path, route):
    def run(*command, cwd=tmp_path):
        env = {"UV_CACHE_DIR": str(default_cache() / "uv")} | os.environ
        env["TORCHPATCH_CACHE"] = str(tmp_path / "cache")
        result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    share_toolchains(tmp_path / "cache")
    # A copy of this project whose default line patches the miniature.
    project = Project(tmp_path / "author", miniature.files())
    project.add_patch("answer.patch", {"torch/csrc/file0.cpp": miniature.source(0, 42)})
    names = git(ROOT, "ls-files", "--", ".", ":!patches").splitlines()
    make_repo(tmp_path / "copy", {name: (ROOT / name).read_bytes() for name in names})
    commit(
        tmp_path / "copy",
        "Series",
        {f"patches/2.6.0/{path.name}": path.read_bytes() for path in project.line.iterdir()},
    )
    source = f"git+{(tmp_path / 'copy').as_uri()}"
    if route == "package":
        run(uv.find_uv_bin(), "build", "--out-dir", "built", "copy")
        (source,) = tmp_path.glob("built/*.whl")
    run(uv.find_uv_bin(), "venv", "--python", sys.executable, "env")
    run(uv.find_uv_bin(), "pip", "install", "--python", "env", source)

    (elsewhere := tmp_path / "else where").mkdir()
    run(tmp_path / "env/bin/torchpatch", "apply", cwd=elsewhere)
    assert git(elsewhere / "pytorch/2.6.0", "log", "-1", "--format=%s") == "[test] answer"
    printed = run(tmp_path / "env/bin/torchpatch", "build", cwd=elsewhere)
    assert [printed.strip()] == [str(path) for path in elsewhere.glob("dist/*.whl")]
