"""The pinned toolchain and the host's, and the back ends of later releases."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import miniature
import pytest
from building import SHARED, build, evaluate, prepared, tools

from support import commit, git, make_repo, write
from torchpatch.build import toolchain
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.wheels.manifest import read_manifest


def test_a_bad_download_or_a_cut_off_install_is_named_and_then_mended(tmp_path, monkeypatch):
    toolchain.actionlint(SHARED)
    _, path, _ = re.search(r"(?m)^actionlint .*", toolchain.LOCK.read_text())[0].split()
    monkeypatch.setenv("UV_CACHE_DIR", str(SHARED.uv))
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", (tmp_path / "mirror").as_uri())
    cache, served = Cache(tmp_path / "cache"), tmp_path / "mirror/conda-forge" / path
    with pytest.raises(Failure, match="could not download actionlint"):
        toolchain.actionlint(cache)
    write(served.parent, {served.name: "damaged"})
    with pytest.raises(Failure, match="pinned checksum"):
        toolchain.actionlint(cache)
    shutil.copy(SHARED.downloads / served.name, served)
    program = toolchain.actionlint(cache)
    for lost in (served, program, program.parents[1] / "installed"):
        lost.unlink()
    subprocess.run([toolchain.actionlint(Cache(cache.root, offline=True)), "-version"], check=True)


def test_the_compiler_for_tests_is_gcc_with_openmp_and_python(tmp_path):
    env = os.environ | toolchain.compiler_variables(SHARED, Path(sys.executable))
    source = """#include <Python.h>
        extern "C" int threads() { int count = 0;
        #pragma omp parallel num_threads(3) reduction(+: count)
        count += __GNUC__; return count; }"""
    command = ["g++", "-fopenmp", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "it.so"]
    subprocess.run(command, input=source, text=True, env=env, check=True)
    call = f"import ctypes; print(ctypes.CDLL({str(tmp_path / 'it.so')!r}).threads())"
    assert subprocess.check_output([sys.executable, "-c", call]) == b"33\n"


@pytest.mark.parametrize("version", ["2.11.0", "2.16.0"])
def test_a_later_release_builds_offline_from_git_for_old_systems(tmp_path, monkeypatch, version):
    project = prepared(tmp_path, monkeypatch, miniature.later_release(version))
    for name in ("gloo", "XNNPACK"):
        make_repo(tmp_path / name, {"CMakeLists.txt": ""})
        git(project.upstream, "submodule", "add", "--quiet", f"../{name}", f"third_party/{name}")
    pin = commit(project.upstream, "Add submodules")
    write(project.line, {"base.toml": f'version = "{version}"\ncommit = "{pin}"\n'})
    url = project.upstream.as_uri()
    shutil.rmtree(tmp_path / "XNNPACK")
    project.run("fetch", PYTORCH_SRC=url, ONLY="build")
    for name in ("gloo", "upstream"):
        shutil.rmtree(tmp_path / name)

    wheel = build(project, PYTORCH_SRC=url, OFFLINE=1)
    assert re.fullmatch(
        rf"torch-{version}\+torchpatch\.dev\..*-manylinux_2_28_x86_64\.whl", wheel.name
    )
    (oldest,) = tools().root.parent.glob("oldest-libstdcxx-*/lib/libstdc++.so.6")
    asked = "torch.__version__, torch.library.answer(), torch.library.modern()"
    assert evaluate(wheel, asked, LD_PRELOAD=str(oldest)) == f"{read_manifest(wheel).version} 42 15"
    runtimes = [
        name for name in zipfile.ZipFile(wheel).namelist() if re.search(r"omp\.so[.\d]*$", name)
    ]
    assert runtimes == ["torch/lib/libomp.so"]
    (auditwheel,) = project.cache.glob("build/*/env/bin/auditwheel")
    report = " ".join(subprocess.check_output([auditwheel, "show", wheel], text=True).split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)', report)[1]) <= 28

    write(project.tree, {"torch/csrc/file0.cpp": miniature.source(0, 43)})
    assert evaluate(build(project, PYTORCH_SRC=url), "torch.library.answer()") == "43"


@pytest.mark.skipif(not shutil.which("g++"), reason="this machine has no compiler of its own")
def test_the_system_toolchain_takes_cxx_and_carries_a_library_from_a_prefix(tmp_path, monkeypatch):
    rules = """
find_library(OWN own REQUIRED)
target_link_libraries(torch_python PRIVATE -Wl,--no-as-needed ${OWN})
"""
    project = prepared(
        tmp_path, monkeypatch, miniature.files(1) | {"CMakeLists.txt": miniature.CMAKE + rules}
    )
    (tmp_path / "prefix/lib").mkdir(parents=True)
    command = ["g++", "-shared", "-Wl,-soname,libown.so", "-xc", "-", "-o", "prefix/lib/libown.so"]
    subprocess.run(command, input=b"int own() { return 7; }", cwd=tmp_path, check=True)
    given = {"CXX": "g++", "CMAKE_PREFIX_PATH": tmp_path / "prefix", "BLAS": "OpenBLAS"}
    wheel = build(project, TOOLCHAIN="system", **given)
    shutil.rmtree(tmp_path / "prefix")
    assert evaluate(wheel, "torch.library.answer(), torch.library.own()") == "42 7"
    assert read_manifest(wheel).toolchain["compiler"].startswith("g++")


def test_a_build_without_lapack_is_refused_before_it_compiles(tmp_path, monkeypatch):
    files = miniature.files(1) | {"CMakeLists.txt": miniature.CMAKE + "set(USE_LAPACK 0)\n"}
    project = prepared(tmp_path, monkeypatch, files)
    said = project.run("build", PROFILE="release", BLAS="Eigen", USE_CUDA=0, status=1).stderr
    assert "No BLAS with LAPACK" in said and not list(project.cache.glob("build/**/*.cpp.o"))
