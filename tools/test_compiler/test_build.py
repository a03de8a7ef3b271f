"""`build` from start to finish, with the real toolchain, ccache and distcc."""

import base64
import contextlib
import fnmatch
import http.server
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import zipfile
from pathlib import Path

import miniature
import pytest
from building import build, evaluate, prepared, tools

from support import LINE, git, write
from torchpatch.project import PACKAGE
from torchpatch.wheels.manifest import read_manifest


@pytest.fixture
def project(tmp_path, monkeypatch):
    return prepared(tmp_path, monkeypatch, miniature.files())


def site(project):
    return project.cache / "build" / f"{LINE}-dev-git"


def objects(project):
    return {path.name: path.stat().st_mtime_ns for path in site(project).rglob("*.cpp.o")}


def statistics(project):
    env = os.environ | {"CCACHE_DIR": str(project.cache / "ccache")}
    printed = subprocess.check_output(
        [tools().programs / "ccache", "--print-stats"], env=env, text=True
    )
    return {name: int(value) for name, value in map(str.split, printed.splitlines())}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def serving(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(200):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


def test_edit_loop(project):
    first = build(project)
    original = first.read_bytes()
    manifest = read_manifest(first)
    assert [patch.name for patch in manifest.patches] == ["answer.patch"]
    assert evaluate(first, "torch.__version__, torch.library.answer()") == f"{manifest.version} 42"
    assert git(project.tree, "status", "--porcelain") == ""
    assert str(project.tree / "python.cpp") in (project.tree / "compile_commands.json").read_text()
    assert "torch/lib/libomp.so" in zipfile.ZipFile(first).namelist()
    before = objects(project)

    assert build(project) == first
    project.add_patch("python.patch", {"torch/added.py": "X = 1\n"})
    assert evaluate(build(project), "__import__('torch.added').added.X") == "1"
    assert objects(project) == before

    write(project.tree, {"torch/csrc/file0.cpp": miniature.source(0, 43)})
    edited = build(project)
    assert evaluate(edited, "torch.library.answer()") == "43"
    assert read_manifest(edited).local_changes == ("torch/csrc/file0.cpp",)
    assert [name for name, time in objects(project).items() if before[name] != time] == [
        "file0.cpp.o"
    ]

    # The header is precompiled, so ccache must notice it through the checksum.
    write(project.tree, {"include/ATen/ATen.h": "#pragma once\nconstexpr int OFFSET = 100;\n"})
    assert evaluate(build(project), "torch.library.answer()") == "143"

    git(project.tree, "checkout", ".")
    first.unlink()
    write(project.line, {"series": "answer.patch\n"})
    assert build(project).read_bytes() == original


def test_an_edited_source_that_a_generator_reads_reaches_what_includes_its_output(project):
    rules = """
add_custom_command(OUTPUT made.h DEPENDS ${Torch_SOURCE_DIR}/read.cpp
  COMMAND ${CMAKE_COMMAND} -E copy ${Torch_SOURCE_DIR}/read.cpp made.h)
target_sources(torch_cpu PRIVATE made.h user.cpp)
"""
    user = '#include <made.h>\nextern "C" int made() { return MADE; }\n'
    sources = {"read.cpp": "#define MADE 1\n", "user.cpp": user}
    project.add_patch("made.patch", sources | {"CMakeLists.txt": miniature.CMAKE + rules})
    assert evaluate(build(project), "torch.library.made()") == "1"
    for value in "2", "3":
        write(project.tree, {"read.cpp": f"#define MADE {value}\n"})
        assert evaluate(build(project), "torch.library.made()") == value


def test_batches_keep_the_order_and_the_flags_of_their_files(project):
    def noting(number):
        return f"extern int order;\nstatic int note{number} = order = order * 10 + {number} * ON;\n"

    names = [f"parts/{number}.cpp" for number in range(1, 8)]
    rules = f"""
target_sources(torch_cpu PRIVATE parts/order.cpp {" ".join(names)})
set_source_files_properties({" ".join(names)} PROPERTIES COMPILE_DEFINITIONS ON=1)
set_source_files_properties(parts/7.cpp PROPERTIES COMPILE_DEFINITIONS ON=0)
{(PACKAGE / "build/data/batches.cmake").read_text()}
torchpatch_allow_batch({" ".join(names[:2] + names[3:])})
"""
    sources = {name: noting(number) for number, name in enumerate(names, 1)}
    sources["parts/order.cpp"] = 'int order;\nextern "C" int noted() { return order; }\n'
    project.add_patch("parts.patch", sources | {"CMakeLists.txt": miniature.CMAKE + rules})
    assert evaluate(build(project), "torch.library.noted()") == "1234560"
    compiled = sorted(name for name in objects(project) if name[0].isdigit())
    assert [name[:2] for name in compiled] == ["1-", "3.", "4-", "7."]
    assert str(project.tree / "parts/5.cpp") in (project.tree / "compile_commands.json").read_text()


def test_compile_error_shows_the_message_and_the_patch_and_the_next_run_resumes(project):
    project.add_patch("broken.patch", {"torch/csrc/file9.cpp": miniature.source(9, "nonsense")})
    error = project.run("build", status=1).stderr
    assert "error: torch/csrc/file9.cpp does not compile" in error
    assert "undeclared identifier 'nonsense'" in error
    assert "Patches that touch torch/csrc/file9.cpp: broken.patch" in error
    done = objects(project)
    assert evaluate(build(project, SKIP="broken"), "torch.library.answer()") == "42"
    assert done and done.items() <= objects(project).items()


def test_link_error_shows_the_linkers_message(project):
    project.add_patch("twice.patch", {"torch/csrc/again.cpp": miniature.source(0, 2)})
    error = project.run("build", status=1).stderr
    assert "duplicate symbol" in error and "value0" in error


def test_killed_build_resumes(project):
    folder = site(project) / "src/build"
    with project.start("build", JOBS="1") as child:
        # CMake's scratch folders come and go, which os.walk bears and Path.glob does not.
        while child.poll() is None and not any(
            fnmatch.filter(names, "file1*.o") for _, _, names in os.walk(folder)
        ):
            time.sleep(0.02)
        child.kill()
    assert not list(project.root.glob("dist/*.whl"))
    assert evaluate(build(project), "torch.library.answer()") == "42"


class Storage(http.server.BaseHTTPRequestHandler):
    """ccache's remote storage, behind a password."""

    held = {}

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        known = (
            self.headers["Authorization"]
            == f"Basic {base64.b64encode(b'ci:made-up-word').decode()}"
        )
        if known and self.command == "PUT":
            self.held[self.path] = body
        found = known and self.path in self.held
        self.send_response(200 if found else 404)
        self.end_headers()
        if found and self.command == "GET":
            self.wfile.write(self.held[self.path])

    do_GET = do_HEAD = do_PUT = answer

    def log_message(self, *arguments):
        pass


def test_second_machine_compiles_from_a_server_and_survives_its_absence(project, tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Storage) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        remote = f"http://ci:made-up-word@127.0.0.1:{server.server_port}|operation-timeout=60000|connect-timeout=60000"
        build(project, REMOTE_CACHE=remote)
        toolchains = (project.cache / "toolchains").readlink()
        shutil.rmtree(project.cache)
        project.cache = tmp_path / "another/home/.cache/torchpatch"
        project.cache.mkdir(parents=True)
        (project.cache / "toolchains").symlink_to(toolchains)
        second = build(project, REMOTE_CACHE=remote)
        server.shutdown()
    counts = statistics(project)
    assert counts["direct_cache_hit"] > miniature.SOURCES and counts["cache_miss"] == 0
    assert evaluate(second, "torch.library.answer(), torch.library.lanes()") == "42 1"
    write(project.tree, {"torch/csrc/file0.cpp": miniature.source(0, 44)})
    assert evaluate(build(project, REMOTE_CACHE=remote), "torch.library.answer()") == "44"
    search = [
        "grep",
        "-rl",
        "made-up-word",
        project.cache / "ccache",
        site(project),
        "--exclude-dir=env",
    ]
    assert subprocess.run(search, capture_output=True).stdout == b""


@pytest.mark.skipif(not shutil.which("distccd"), reason="distcc is not installed")
def test_distcc_compiles_elsewhere_and_survives_its_absence(project, tmp_path):
    port = free_port()
    variables = {"DISTCC_HOSTS": f"127.0.0.1:{port}/2", "DISTCC_DIR": tmp_path}
    # distccd will not stay root, and runs only the compilers on its list.
    with tempfile.TemporaryDirectory() as name:
        shared = Path(name)
        shared.chmod(0o777)
        subprocess.run(["cp", "-a", tools().root, shared / "tools"], check=True)
        write(
            shared,
            {"compilers": "".join(f"{shared}/tools/bin/{one.name}\n" for one in tools().clang)},
        )
        server = ["env", f"DISTCC_CMDLIST={shared}/compilers", "distccd", "--daemon", "--no-detach"]
        server += ["--listen=127.0.0.1", "--allow=127.0.0.1", f"--port={port}", "--jobs=2"]
        with serving([*server, f"--log-file={shared}/log", "--log-level=info"], port):
            assert evaluate(build(project, **variables), "torch.library.answer()") == "42"
        assert (shared / "log").read_text().count("COMPILE_OK") >= miniature.SOURCES
    write(project.tree, {"torch/csrc/file0.cpp": miniature.source(0, 45)})
    assert evaluate(build(project, **variables), "torch.library.answer()") == "45"
