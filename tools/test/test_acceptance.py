"""`make test`, `make test-build` and the overlay, with a tiny wheel that is really installed."""

import os
import re
import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support import numbered, write
from torchpatch import environments
from torchpatch.build.target import Target
from torchpatch.cache import Cache
from torchpatch.cli import test_build
from torchpatch.testing import benchmarks, release, runtime, selftest
from torchpatch.testing.content import Content
from torchpatch.testing.overlay import overlay
from torchpatch.wheels.chain import wheel_chain
from wheels import LIBRARY, make_wheel, pinned_project

OUR_TEST = """
import pytest, sys, torch.a

def test_fixed():
    assert torch.a.fixed and torch.a.__file__.startswith(sys.prefix)

def test_skipped():
    pytest.skip("no GPU")
"""
UPSTREAM_TEST = """
import neighbour

class TestOld:
    def test_named(self): assert neighbour.here
    def test_other(self): assert False
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    def borrow_pytest(target, series, folder, wheel):
        python = folder / "bin/python"
        if not python.exists():
            environments.run_uv(target.cache, "venv", "--python", sys.executable, folder)
            write(runtime.site_packages(python), {"borrowed.pth": sysconfig.get_path("purelib")})
        return python

    monkeypatch.setattr(runtime, "dependencies", borrow_pytest)
    monkeypatch.setattr(environments, "pip_settings", dict)
    monkeypatch.setenv("TOOLCHAIN", "system")
    project = pinned_project(tmp_path)
    write(project.root, {"test/test_fix.py": OUR_TEST})
    fixed = {"torch/a.py": numbered("a", line5="fixed = 1")}
    project.add_patch("fix.patch", fixed, "Fix\n\nTest: test/test_fix.py\nTest: by hand, too")
    return project


def add_upstream_test(project, *names):
    trailers = "".join(f"Test: test/test_old.py::TestOld::{name}\n" for name in names)
    changes = {"test/test_old.py": UPSTREAM_TEST, "test/neighbour.py": "here = True\n"}
    project.add_patch("old.patch", changes, f"Old\n\n{trailers}")


def test_patch_tests_and_examples_run_on_the_installed_wheel(project):
    add_upstream_test(project, "test_named")
    project.add_patch("cpp.patch", {"torch/csrc/c.cpp": "new\n"}, "C\n\nTest: test/test_cpp.py")
    examples = {"good.py": "from torch.a import fixed\n", "cpp.py": "# Needs: cpp.patch\n1 / 0\n"}
    write(project.root / "docs/examples", examples)
    printed = project.run("test", ONLY="patches").stdout
    assert printed.splitlines()[-1] == "2 passed, 0 failed, 3 skipped"
    assert "no GPU" in printed and "needs cpp.patch" in printed and "upstream's file" in printed


def test_whatever_does_not_pass_or_does_not_run_is_a_failure(project):
    write(project.root, {"docs/examples/bad.py": "1 / 0\n", "test/test_empty.py": ""})
    write(project.root, {"test/test_fix.py": "import os\ndef test_ends(): os._exit(0)\n"})
    trailers = "Test: test/test_empty.py\nTest: test/test_typo.py"
    project.add_patch("more.patch", {"torch/b.py": "b = 1\n"}, f"More\n\n{trailers}")
    printed = project.run("test", ONLY="patches", status=1).stdout
    assert printed.splitlines()[-1] == "0 passed, 4 failed, 0 skipped"
    for text in ("ZeroDivisionError", "CRASHED test/test_fix.py", "no tests", "does not exist"):
        assert text in printed


def test_a_built_wheel_gets_every_patchs_named_tests(project, tmp_path, monkeypatch):
    built = make_wheel(tmp_path / project.official.name, {"torch/a.py": "fixed = 1\n"})
    monkeypatch.setattr(test_build, "build_wheel", lambda *_: built)
    add_upstream_test(project, "test_named", "test_misspelt")
    result = project.run("test-build", PYTORCH_SRC=project.upstream.as_uri(), status=1)
    assert result.stdout.endswith("\n2 passed, 1 failed, 1 skipped\n"), result.stderr
    assert "MISSING test/test_old.py::TestOld::test_misspelt" in result.stdout


def test_the_tools_own_tests_are_counted(project, monkeypatch):
    monkeypatch.setattr(selftest, "environment", lambda cache: Path(sys.executable))
    write(project.root, {"tools/test/test_x.py": "def test_a(): pass\ndef test_b(): 1 / 0\n"})
    printed = project.run("test", ONLY="tool", JOBS=1, status=1).stdout
    assert "FAILED tools/test/test_x.py::test_b" in printed
    assert printed.splitlines()[-1] == "1 passed, 1 failed, 0 skipped"
    assert "not one of tool, patches" in project.run("test", ONLY="both", status=1).stderr


def test_the_overlay_steps_between_commits_of_either_repository(project):
    same_size = {"torch/a.py": numbered("a", line5="fixed = 2"), "torch/b.py": None}
    project.add_patch("next.patch", same_size)
    target, series = Target(Cache(project.cache), Path(sys.executable)), project.selection.load()
    chain = wheel_chain(target.cache, series, project.official)
    ours, theirs = Content(chain.repo, chain.base, ()), Content(project.author, project.pin, ())
    program = (
        "import importlib.util as u, torch.a, torch.version as v\n"
        "print(getattr(torch.a, 'fixed', 0), bool(u.find_spec('torch.b')), v.__version__)"
    )
    steps = [
        (ours, chain.links[0].commit, "1 True"),
        (ours, chain.head, "2 False"),
        (ours, chain.base, "0 True"),
        (theirs, "HEAD", "2 False"),
    ]
    for content, commit, expected in steps:
        with overlay(target, series, content, commit, "").opened() as opened:
            python, folder = opened.python, Path(opened.variables["PYTHONPATH"])
            env = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
            printed = subprocess.check_output([python, "-c", program], env=env, text=True)
            assert printed == f"{expected} 2.6.0+cu124\n"
            assert (folder / "torch/lib/libtorch.so").read_bytes() == LIBRARY


def test_a_repeat_runs_only_what_changed_or_failed(project):
    def ran(status=0, **variables):
        printed = project.run("test", ONLY="patches", status=status, **variables).stderr
        return sorted(re.findall(r"(?m)^  test/test_(\w+).py:", printed))

    write(project.root, {"test/test_more.py": "def test_it(): assert False\n"})
    project.add_patch("more.patch", {"torch/b.py": "b = 1\n"}, "More\n\nTest: test/test_more.py")
    assert ran(status=1) == ["fix", "more"]
    assert ran(status=1) == ["more"]
    write(project.root, {"test/test_more.py": "def test_it(): pass\n"})
    assert ran() == ["more"]
    assert ran() == []
    assert ran(FRESH=1) == ["fix", "more"]
    project.add_patch("code.patch", {"torch/b.py": "b = 2\n"})
    assert ran() == ["fix", "more"]


def test_what_a_line_passes_of_anothers_tests_is_measured_and_then_tested(project, monkeypatch):
    monkeypatch.setattr(release, "HELPERS", "torch/aid")
    helper = {"torch/aid.py": "from torch import a\n", "torch/b.py": "b = 1\n"}
    imports = "import torch.b\nfrom torch.aid import a\n"
    checks = {"old": "a", "side": "a.fixed", "new": "torch.b.b"}
    tests = {f"test/test_{name}.py": f"{imports}def test_it(): {checks[name]}\n" for name in checks}
    write(project.root, tests)
    other = project.line.with_name("other")
    write(other, {"base.toml": (project.line / "base.toml").read_text()})
    trailers = "".join(f"Test: {name}\n" for name in tests)
    project.add_patch("other.patch", helper, f"Other\n\n{trailers}", other)
    variables = {"ONLY": "behaviours", "PYTHON_ONLY": 1}
    assert (
        "upstream provides test/test_old.py" in project.run("verify", status=1, **variables).stdout
    )
    project.run("verify", UPDATE=1, **variables)
    record = {"test/test_old.py": "upstream", "test/test_side.py": "series"}
    assert release.read_record(project.line) == record
    assert project.run("test", ONLY="patches").stdout.endswith("3 passed, 0 failed, 1 skipped\n")


def test_verify_that_cannot_reach_a_patch_fails_as_partial(project):
    add_upstream_test(project, "test_named")
    printed = project.run("verify", PATCH="old", PYTHON_ONLY=1, status=1).stdout
    assert "PYTORCH_SRC" in printed and "partial" in printed.splitlines()[-1]


def test_a_lines_pins_serve_its_own_wheels_alone(project, tmp_path):
    target, series = Target(Cache(project.cache), Path(sys.executable)), project.selection.load()
    pins = project.line / runtime.PINS
    pins.write_bytes(runtime._heading(series) + b"\r\n")
    assert pins in runtime.pinned(target, series, project.official)[0]
    own = make_wheel(tmp_path / "own.whl", variant="+cpu")
    assert pins not in runtime.pinned(target, series, own)[0]
    pins.write_bytes(runtime._heading(series).replace(b"2.6.0", b"2.5.0"))
    assert pins not in runtime.pinned(target, series, project.official)[0]


def test_a_benchmark_gets_what_it_declares(project, capfd):
    script = "# Needs: wheel\n# Quick: --size 1\nimport sys\nprint(*sys.argv[1:])\n"
    write(project.root / "tools/bench", {"measure.py": "", "new.py": script, "slow.py": "1 / 0\n"})
    project.run("bench", QUICK=1)
    assert re.fullmatch(r"--patched=\S+/bin/python --size 1\n", capfd.readouterr().out)
    assert "the benchmark slow failed" in project.run("bench", ONLY="slow", status=1).stderr
    assert "not one of new, slow" in project.run("bench", ONLY="measure", status=1).stderr


@pytest.mark.parametrize("name", benchmarks.find(Path(__file__).parents[2]))
def test_each_benchmark_loads_though_ci_runs_only_the_quick_ones(name, monkeypatch):
    folder = Path(__file__).parents[1] / "bench"
    monkeypatch.syspath_prepend(folder)
    assert callable(runpy.run_path(str(folder / f"{name}.py"))["main"])
