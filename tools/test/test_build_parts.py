"""The parts of a build that need no compiler. tools/test_compiler has the whole."""

import csv
import hashlib
import os
import platform
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from support import commit, git, make_repo, write
from torchpatch import files, process
from torchpatch.build import batches, gpu, ninja, profile, submodules, system
from torchpatch.build.compiled import check_buildable
from torchpatch.build.site import Site, site_for
from torchpatch.build.target import Target
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.git import FILE, Entry, differences
from torchpatch.tree import mirror
from torchpatch.tree.apply import apply
from torchpatch.wheels import wheelzip
from torchpatch.wheels.manifest import MANIFEST, read_manifest


def test_wheel_writer_copies_members_and_records_every_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "old.whl", "w", zipfile.ZIP_DEFLATED) as old:
        old.writestr("p/kept, é.py", b"kept\n" * 1000)
        old.writestr("p-1.dist-info/RECORD", "")
    write(tmp_path, {"program": os.urandom(1 << 10) * 12_000})
    (tmp_path / "program").chmod(0o700)
    for name in ("one.whl", "two.whl"):
        with (
            wheelzip.WheelReader(tmp_path / "old.whl") as old,
            wheelzip.writing(tmp_path / name, "p-2.dist-info") as writer,
        ):
            writer.copy(old, "p/kept, é.py")
            writer.add_file("p/program", tmp_path / "program")
            writer.add_bytes("p/empty", b"")
        os.utime(tmp_path / "program", (1, 1))
    assert (tmp_path / "one.whl").read_bytes() == (tmp_path / "two.whl").read_bytes()
    with zipfile.ZipFile(tmp_path / "one.whl") as new:
        *rows, last = csv.reader(new.read("p-2.dist-info/RECORD").decode().splitlines())
        assert [row[0] for row in (*rows, last)] == new.namelist()
        for name, digest, size in rows:
            data = new.read(name)
            assert (digest, int(size)) == (
                wheelzip.record_hash(hashlib.sha256(data).digest()),
                len(data),
            )
        assert new.getinfo("p/program").external_attr >> 16 == 0o100755


def test_manifest_in_format_1_opens(tmp_path):
    manifest = """{"format": 1, "version": "2.6.0+torchpatch.dev.s01", "source": "archive",
        "base": {"version": "2.6.0", "commit": "1eba"}, "synthetic_base": true, "profile": "dev",
        "series_hash": "01", "left_out": [{"name": "b.patch", "reason": "SKIP"}],
        "patches": [{"name": "a.patch", "sha256": "02", "subject": "A", "extra": false,
                     "upstream_status": "Pending"}],
        "local_changes": [], "toolchain": {"compiler": "clang"}, "cxx11_abi": false}"""
    write(tmp_path, {f"lib/python3.11/site-packages/{MANIFEST}": manifest})
    read = read_manifest(tmp_path)
    assert (read.patches[0].name, read.left_out[0].reason, read.cxx11_abi) == (
        "a.patch",
        "SKIP",
        False,
    )


def contents(project, repo, chosen=None):
    tree = submodules.snapshot(repo, chosen or {})
    return submodules.contents(Cache(project.cache), repo, tree, str(repo), chosen or {})


def test_mirror_writes_only_what_differs_and_keeps_outputs(project, tmp_path):
    folder, record = tmp_path / "mirror", tmp_path / "mirror.json"
    mirror.sync(contents(project, project.author), folder, record)
    write(folder, {"build/output": "built"})
    before = (folder / "torch/b.py").stat().st_mtime_ns
    commit(project.author, "Change", {"torch/a.py": "new\n", "torch/csrc/c.cpp": None})
    changed = contents(project, project.author)
    assert sorted(mirror.sync(changed, folder, record)) == ["torch/a.py", "torch/csrc/c.cpp"]
    assert (folder / "torch/a.py").read_text() == "new\n" and not (folder / "torch/csrc").exists()
    record.unlink()
    mirror.sync(changed, folder, record)
    assert (folder / "torch/b.py").stat().st_mtime_ns == before
    assert (folder / "build/output").exists()


def test_submodules_come_with_their_edits_or_from_the_cache_and_only_if_used(project, tmp_path):
    def mirrored(name):
        found = contents(project, project.author, {"USE_XNNPACK": "0"})
        mirror.sync(found, tmp_path / "m", tmp_path / "m.json")
        return (tmp_path / "m/third_party" / name).read_text()

    for name in ("inner", "gloo", "XNNPACK"):
        make_repo(tmp_path / name, {"file": name})
    git(tmp_path / "gloo", "submodule", "add", "--quiet", "../inner", "inner")
    commit(tmp_path / "gloo", "Nest")
    for name in ("gloo", "XNNPACK"):
        git(project.author, "submodule", "add", "--quiet", f"../{name}", f"third_party/{name}")
    head = commit(project.author, "Add submodules")
    shutil.rmtree(tmp_path / "XNNPACK")
    write(project.author, {"third_party/gloo/file": "edited"})
    assert mirrored("gloo/file") == "edited"
    changed = differences(project.author, head, submodules.snapshot(project.author, {}))
    assert list(changed) == ["third_party/gloo"]
    git(project.author, "submodule", "deinit", "--quiet", "--force", "--all")
    assert (mirrored("gloo/file"), mirrored("gloo/inner/file")) == ("gloo", "inner")
    assert "FATAL_ERROR" in mirrored("XNNPACK/CMakeLists.txt")


@pytest.fixture
def handed(project, monkeypatch):
    """The build's variables, on an x86-64 machine that has no CUDA."""
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setenv("CUDA_HOME", str(project.folder / "cuda"))

    def variables(name, from_archive, toolchain=None):
        target = target_of(project, profile=name, toolchain=toolchain)
        series = project.selection.load()
        site = site_for(target, series, from_archive=from_archive)
        return profile.environment(target, site, profile.configuration(target, series.pin, site))

    return variables


def target_of(project, **fields):
    return Target(Cache(project.cache), Path(sys.executable), **fields)


def install_nvcc(project, script):
    write(project.folder, {"cuda/bin/nvcc": f"#!/bin/sh\n{script}\n"})
    (project.folder / "cuda/bin/nvcc").chmod(0o755)


def test_both_sources_get_the_same_dev_build(handed):
    from_git = {
        name: value.replace("-dev-git", "-dev") for name, value in handed("dev", False).items()
    }
    assert from_git == handed("dev", True)


def test_a_gpu_build_keeps_upstreams_defaults_and_the_hosts_compiler(handed, monkeypatch):
    given = {"USE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": "9.0", "CXX": "g++-13", "CMAKE_X": "y"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    env = handed("release", False)
    assert given.items() <= env.items() and env["_GLIBCXX_USE_CXX11_ABI"] == "0"
    assert not {"CMAKE_BUILD_TYPE", "USE_MKLDNN", "USE_TENSORPIPE", "LDFLAGS"} & env.keys()
    with pytest.raises(Failure, match="USE_CUDA needs PyTorch's git source"):
        handed("release", True)
    with pytest.raises(Failure, match="USE_CUDA needs this machine's compiler"):
        handed("release", False, "pinned")


def test_only_a_release_from_git_takes_a_cuda_that_is_there(project, handed):
    assert handed("release", False)["USE_CUDA"] == "0"
    install_nvcc(project, "")
    cases = [("release", False), ("release", True), ("dev", False), ("release", False, "pinned")]
    assert [handed(*case)["USE_CUDA"] for case in cases] == ["1", "0", "0", "0"]


def test_a_compiler_that_nvcc_refuses_is_named_first(project, handed):
    with pytest.raises(Failure, match="there is no nvcc"):
        gpu.check_nvcc({})
    install_nvcc(project, '[ "$2" = g++-12 ] || { echo unsupported GNU version >&2; exit 1; }')
    gpu.check_nvcc({"CXX": "g++-12"})
    with pytest.raises(Failure, match=r"(?s)does not accept the compiler g\+\+-99.*unsupported"):
        gpu.check_nvcc({"CXX": "g++-99"})


def test_a_release_has_mkl_unless_told_otherwise(handed, monkeypatch):
    env = handed("release", True)
    assert (env["BLAS"], env["USE_MKLDNN"], env["_GLIBCXX_USE_CXX11_ABI"]) == ("MKL", "1", "0")
    assert "CMAKE_BUILD_TYPE" not in env and handed("release", False)["BLAS"] == "MKL"
    monkeypatch.setenv("BLAS", "OpenBLAS")
    monkeypatch.setenv("USE_MKLDNN", "0")
    env = handed("release", True)
    assert (env["BLAS"], env["USE_MKLDNN"]) == ("OpenBLAS", "0")


def test_only_the_system_toolchain_takes_the_users_compiler(handed, monkeypatch):
    names = ("CC", "CXX", "CXXFLAGS", "CPATH", "CMAKE_BUILD_TYPE", "CMAKE_GENERATOR")
    for name in names:
        monkeypatch.setenv(name, "theirs")
    assert "theirs" not in handed("dev", True).values()
    assert {handed("dev", True, "system")[name] for name in names} == {"theirs"}


def test_aarch64_has_the_hosts_compiler_and_the_new_abi(handed, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert not {"CXX", "BLAS", "_GLIBCXX_USE_CXX11_ABI"} & handed("release", False).keys()
    with pytest.raises(Failure, match="needs x86-64"):
        handed("dev", False, "pinned")


def test_what_cannot_be_built_is_refused_first(project, monkeypatch):
    with pytest.raises(Failure, match="make wheel"):
        check_buildable(target_of(project), project.selection.load(), "wheel")
    monkeypatch.setenv("CXX", "no-such-compiler --flag")
    monkeypatch.setenv("CC", "git")
    assert "needs no-such-compiler," in project.run("build", TOOLCHAIN="system", status=1).stderr
    with (project.line / "base.toml").open("a") as pin:
        pin.write(f'[wheels]\n"torch-2.6.0-cp39-cp39-linux_x86_64.whl" = "{"0" * 64}"\n')
    said = project.run("build", PYTORCH_SRC=project.upstream.as_uri(), status=1).stderr
    assert "PyTorch 2.6.0 does not support Python 3.1" in said
    assert not list(project.cache.glob("toolchains/*/"))


def test_jobs_follow_memory(project, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setitem(system.MEMORY_PER_JOB, "dev", 1 << 50)
    assert system.choose_jobs(target_of(project)) == 1
    assert system.choose_jobs(target_of(project, jobs=7)) == 7


def test_files_that_differ_from_what_was_checked_leave_their_batch(project):
    names = ["a.cpp", "patched.cpp", "b.cc", "", "c.cpp", "third_party/other.cpp", "d.cpp"]
    project.add_patch("one.patch", {"patched.cpp": "int one;\n"})
    applied = apply(project.selection, project.source)
    entries = dict.fromkeys(names, Entry(FILE, "1" * 40))
    assert batches.cmake_script(applied, entries) == b""

    def allowed(listing):
        write(project.line, {"recipe/batches": listing})
        script = batches.cmake_script(applied, entries).decode()
        return re.findall(r"(?m)^torchpatch_allow_batch\((.*)\)", script)

    listing = "# note\r\n" + "".join(f"{name and '11111111'} {name}\r\n" for name in names)
    assert allowed(listing) == ["a.cpp b.cc", "c.cpp third_party/other.cpp d.cpp"]
    entries["third_party/other.cpp"] = Entry(FILE, "2" * 40)
    assert allowed(listing) == ["a.cpp b.cc", "c.cpp d.cpp"]
    with pytest.raises(Failure, match=r"batches:2: 11111111 b.cpp\) is not"):
        allowed("11111111 a.cpp\n11111111 b.cpp)\n")


def test_the_log_holds_no_password(tmp_path):
    site = Site(tmp_path, from_archive=False)
    site.source.mkdir()
    ninja.watch(site, os.environ, "Step", ["echo", "-DUSE_X=https://ci:made-up-word@host/x"])
    assert site.log.read_text() == "-DUSE_X=https://***@host/x\n"


def test_progress_has_an_estimate():
    assert (
        ninja.progress_line("Compiling", 100, 400, 300)
        == "Compiling: 100 of 400 steps in 5 min, about 15 min left"
    )


def test_files_of_the_next_build_get_a_later_whole_second(tmp_path):
    site = Site(tmp_path, from_archive=False)
    site.log.touch()
    ninja.wait_for_new_second(site)
    (tmp_path / "library").touch()
    assert int((tmp_path / "library").stat().st_mtime) > int(site.log.stat().st_mtime)


@pytest.mark.parametrize("written, longest", [(1, 0), (2**32, 1.1)])
def test_neither_an_old_log_nor_a_clock_set_back_holds_up_a_build(
    tmp_path, monkeypatch, written, longest
):
    site, waits = Site(tmp_path, from_archive=False), []
    site.log.touch()
    os.utime(site.log, (written, written))
    monkeypatch.setattr(ninja.time, "sleep", waits.append)
    ninja.wait_for_new_second(site)
    assert 0 <= sum(waits) <= longest


def test_timeout_ends_a_commands_children(tmp_path):
    command = ["sh", "-c", "flock held sleep 60 & wait"]
    assert process.logged(command, tmp_path / "log", cwd=tmp_path, timeout=0.3) == process.TIMED_OUT
    assert (
        process.run(["flock", "--wait", "20", "held", "true"], cwd=tmp_path, check=False).returncode
        == 0
    )


def test_replacing_keeps_the_old_file_when_cut_off(tmp_path):
    write(tmp_path, {"file": "old"})
    with pytest.raises(KeyboardInterrupt), files.replacing(tmp_path / "file") as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
