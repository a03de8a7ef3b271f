"""`make test`, `make test-build` and the overlay, with a tiny wheel that is really installed."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support import numbered, write
from torchpatch import environments
from torchpatch.testing import acceptance, runtime, selftest
from torchpatch.testing.overlay import overlaid, wheel_chain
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
    def borrow_pytest(settings, folder, wheel):
        python = folder / "bin/python"
        if not python.exists():
            environments.run_uv(settings.cache, "venv", "--python", sys.executable, folder)
            write(runtime.site_packages(python), {"borrowed.pth": sysconfig.get_path("purelib")})
        return python

    monkeypatch.setattr(runtime, "dependencies", borrow_pytest)
    monkeypatch.setattr(environments, "pip_settings", dict)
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
    monkeypatch.setattr(acceptance, "build_wheel", lambda *_: built)
    add_upstream_test(project, "test_named", "test_misspelt")
    result = project.run("test-build", PYTORCH_SRC=project.upstream.as_uri(), status=1)
    assert result.stdout.endswith("\n2 passed, 1 failed, 1 skipped\n"), result.stderr
    assert "MISSING test/test_old.py::TestOld::test_misspelt" in result.stdout


def test_the_tools_own_tests_are_counted(project, monkeypatch):
    monkeypatch.setattr(selftest, "environment", lambda settings: Path(sys.executable))
    write(project.root, {"tools/test/test_x.py": "def test_a(): pass\ndef test_b(): 1 / 0\n"})
    printed = project.run("test", ONLY="tool", JOBS=1, status=1).stdout
    assert "FAILED tools/test/test_x.py::test_b" in printed
    assert printed.splitlines()[-1] == "1 passed, 1 failed, 0 skipped"
    assert "not one of tool, patches" in project.run("test", ONLY="both", status=1).stderr


def test_the_overlay_steps_between_commits_of_either_repository(project):
    same_size = {"torch/a.py": numbered("a", line5="fixed = 2"), "torch/b.py": None}
    project.add_patch("next.patch", same_size)
    settings, series = project.settings, project.settings.selection.load()
    chain = wheel_chain(settings.cache, series, project.official)
    program = (
        "import importlib.util as u, torch.a, torch.version as v\n"
        "print(getattr(torch.a, 'fixed', 0), bool(u.find_spec('torch.b')), v.__version__)"
    )
    steps = [
        (chain.repo, chain.links[0].commit, "1 True"),
        (chain.repo, chain.head, "2 False"),
        (chain.repo, chain.base, "0 True"),
        (project.author, "HEAD", "2 False"),
    ]
    for repo, commit, expected in steps:
        with overlaid(settings, series, repo, commit) as (python, folder):
            env = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
            printed = subprocess.check_output([python, "-c", program], env=env, text=True)
            assert printed == f"{expected} 2.6.0+cu124\n"
            assert (folder / "torch/lib/libtorch.so").read_bytes() == LIBRARY
    assert (folder / "test/test_old.py").exists()
