"""The parts of a build that need no compiler. tools/test_compiler has the whole."""

import csv
import dataclasses
import hashlib
import os
import re
import zipfile

import pytest

from support import commit, git, make_repo, write
from torchpatch import files, process
from torchpatch.build import batches, ninja, profile, system
from torchpatch.build.compiled import check_buildable
from torchpatch.build.site import Site
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.git import snapshot
from torchpatch.source import debian
from torchpatch.tree import mirror
from torchpatch.tree.apply import apply
from torchpatch.wheels import wheelzip
from torchpatch.wheels.manifest import MANIFEST, read_manifest


def test_wheel_writer_copies_members_and_records_every_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "old.whl", "w", zipfile.ZIP_DEFLATED) as old:
        old.writestr("p/kept, é.py", b"kept\n" * 1000)
        old.writestr("p-1.dist-info/RECORD", "")
    write(tmp_path, {"program": os.urandom(3 << 20)})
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


def test_mirror_writes_only_what_differs_and_keeps_outputs(project, tmp_path):
    folder, record = tmp_path / "mirror", tmp_path / "mirror.json"
    mirror.sync(mirror.tree_contents(project.author, "HEAD"), folder, record)
    write(folder, {"build/output": "built"})
    before = (folder / "torch/b.py").stat().st_mtime_ns
    commit(project.author, "Change", {"torch/a.py": "new\n", "torch/csrc/c.cpp": None})
    contents = mirror.tree_contents(project.author, "HEAD")
    assert sorted(mirror.sync(contents, folder, record)) == ["torch/a.py", "torch/csrc/c.cpp"]
    assert (folder / "torch/a.py").read_text() == "new\n" and not (folder / "torch/csrc").exists()
    record.unlink()
    mirror.sync(contents, folder, record)
    assert (folder / "torch/b.py").stat().st_mtime_ns == before and (
        folder / "build/output"
    ).exists()


def test_mirror_takes_submodules_with_their_edits(project, tmp_path):
    make_repo(tmp_path / "gloo", {"gloo.h": "gloo\n"})
    git(project.author, "submodule", "add", "--quiet", tmp_path / "gloo", "third_party/gloo")
    commit(project.author, "Add a submodule")
    write(project.author, {"third_party/gloo/gloo.h": "edited\n"})
    mirror.sync(mirror.tree_contents(project.author, "HEAD"), tmp_path / "m", tmp_path / "m.json")
    assert (tmp_path / "m/third_party/gloo/gloo.h").read_text() == "edited\n"
    git(project.author, "submodule", "deinit", "--quiet", "--force", "--all")
    with pytest.raises(Failure, match="submodule update --init"):
        mirror.tree_contents(project.author, "HEAD")


def handed(project, name, from_archive):
    settings = dataclasses.replace(project.settings, profile=name)
    site = Site(project.cache / "site", from_archive)
    chosen = profile.configuration(settings.target, settings.selection.load().pin, site)
    return profile.environment(settings.target, site, chosen)


def test_release_from_git_keeps_upstreams_defaults_and_the_users_variables(project, monkeypatch):
    given = {
        "USE_CUDA": "1",
        "TORCH_CUDA_ARCH_LIST": "9.0",
        "CXX": "g++-13",
        "CMAKE_CUDA_COMPILER": "nvcc",
    }
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    env = handed(project, "release", from_archive=False)
    assert given.items() <= env.items()
    assert not {"CMAKE_BUILD_TYPE", "USE_MKLDNN", "USE_TENSORPIPE", "BLAS"} & env.keys()
    assert env["_GLIBCXX_USE_CXX11_ABI"] == "0"


def test_release_from_the_archive_has_mkl_and_onednn_unless_told_otherwise(project, monkeypatch):
    env = handed(project, "release", from_archive=True)
    assert (env["BLAS"], env["USE_MKLDNN"], env["_GLIBCXX_USE_CXX11_ABI"]) == ("MKL", "1", "0")
    assert "CMAKE_BUILD_TYPE" not in env
    monkeypatch.setenv("BLAS", "OpenBLAS")
    monkeypatch.setenv("USE_MKLDNN", "0")
    env = handed(project, "release", from_archive=True)
    assert (env["BLAS"], env["USE_MKLDNN"]) == ("OpenBLAS", "0")


def test_dev_ignores_a_stray_toolchain(project, monkeypatch):
    for name in ("CXX", "CXXFLAGS", "CMAKE_BUILD_TYPE", "CMAKE_GENERATOR"):
        monkeypatch.setenv(name, "stray")
    env = handed(project, "dev", from_archive=True)
    assert "stray" not in env.values() and env["CMAKE_CXX_FLAGS_DEBUG"] == "-O0 -g0"


def test_what_cannot_be_built_is_refused_first(project, monkeypatch):
    series = project.settings.selection.load()
    with pytest.raises(Failure, match="make wheel"):
        check_buildable(project.settings.target, series, "wheel")
    monkeypatch.setenv("USE_CUDA", "1")
    with pytest.raises(Failure, match="USE_CUDA needs PyTorch's git source"):
        check_buildable(project.settings.target, series, "archive")


def test_missing_packages_name_one_command(project, monkeypatch):
    monkeypatch.setattr(debian, "mirrors", lambda given: ["mirror"])
    offline = dataclasses.replace(project.settings, cache=Cache(project.cache, offline=True))
    with pytest.raises(Failure, match=r"apt-get install first second$"):
        system.ensure_packages(
            offline, {"first": "no-such-program", "git": "git", "second": "usr/none.h"}
        )


def test_jobs_follow_memory(project, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setitem(system.MEMORY_PER_JOB, "dev", 1 << 50)
    assert system.choose_jobs(project.settings.target) == 1
    assert system.choose_jobs(dataclasses.replace(project.settings, jobs=7)) == 7


def test_files_that_differ_from_the_pin_leave_their_batch(project):
    listing = "# note\r\na.cpp\r\npatched.cpp\r\nb.cc\r\n\r\nc.cpp\nedited.cpp\n"
    project.add_patch("one.patch", {"patched.cpp": "int one;\n"})
    applied = apply(project.settings.selection, project.settings.source)
    assert batches.cmake_script(applied, applied.head) == b""
    write(project.line, {"archive/batches": listing})

    def allowed(tree):
        return re.findall(
            rb"(?m)^torchpatch_allow_batch\((.*)\)", batches.cmake_script(applied, tree)
        )

    assert allowed(applied.head) == [b"a.cpp b.cc", b"c.cpp edited.cpp"]
    assert allowed(applied.checkout.base.commit) == allowed(applied.head)
    write(project.tree, {"edited.cpp": "int two;\n"})
    assert allowed(snapshot(project.tree)) == [b"a.cpp b.cc"]
    write(project.line, {"archive/batches": "a.cpp\nb.cpp)\n"})
    with pytest.raises(Failure, match=r"batches:2: b.cpp\) is not the path"):
        allowed(applied.head)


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
