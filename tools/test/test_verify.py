"""Verify runs real pytest processes here; only the making of a PyTorch is stood in for."""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import LINE, Project, commit, git, write
from torchpatch import files
from torchpatch.build import compiled
from torchpatch.errors import Failure
from torchpatch.source import official
from torchpatch.testing import overlay, runner, runtime
from torchpatch.testing.tasks import Runtime
from torchpatch.verify import behaviours
from torchpatch.verify.subject import Subject


def source(**bodies):
    """A test file with one test for each body."""
    tests = "".join(
        f"    def test_{name}(self):\n        {body}\n" for name, body in bodies.items()
    )
    imports = "import os, pathlib, time, unittest\nimport torch\n"
    return f"{imports}class T(unittest.TestCase):\n{tests}"


def value(name, number):
    return f"assert torch.value({name!r}) == {number}"


UPSTREAM = {
    "torch/__init__.py": (
        "import pathlib, types\n"
        "cuda = types.SimpleNamespace(is_available=bool)\n"
        "def value(name):\n"
        "    return int(next(pathlib.Path(__file__).parent.rglob(name + '.*')).read_text())\n"
    ),
    **{f"torch/{name}.json": "0\n" for name in "abc"},
    "torch/csrc/native.cpp": "0\n",
    "test/test_upstream.py": source(c=value("c", 0), broken="assert False", sound="pass"),
}


class Verified(Project):
    def __init__(self, folder, files=UPSTREAM):
        super().__init__(folder, files)
        self.builds = []
        with (self.line / "base.toml").open("a") as pin:
            pin.write(f'[wheels]\n"torch-1-py3-none-any.whl" = "{"0" * 64}"\n')

    def add(self, name, files, tests=None, trailers="", folder=None):
        if tests:
            write(folder or self.root, {f"test/test_{name}.py": tests})
            trailers += f"Test: test/test_{name}.py\n"
        self.add_patch(f"{name}.patch", files, f"[test] {name}\n\nWhy.\n\n{trailers}", folder)

    def add_fix(self, name, **more):
        self.add(name, {f"torch/{name}.json": "1\n"}, source(it=value(name, 1)), **more)

    def plan(self, text=""):
        write(self.line, {"verify.toml": f'suites = ["test_upstream"]\n{text}'})

    def verify(self, status=0, **variables):
        self.builds.clear()
        return self.run("verify", status=status, JOBS=2, **variables).stdout

    @property
    def report(self):
        return json.loads((self.root / "reports" / LINE / "verify.json").read_text())

    @property
    def junit_failures(self):
        cases = ElementTree.parse(self.root / "reports" / LINE / "verify.xml").iter("testcase")
        return [case.get("name") for case in cases if case.find("failure") is not None]

    @property
    def verdicts(self):
        return {
            one["patch"].removesuffix(".patch"): one["verdict"] for one in self.report["patches"]
        }

    @contextlib.contextmanager
    def build(self, kind, repo, commit):
        self.builds.append((kind, git(repo, "log", "-1", "--format=%s", commit).split()[-1]))
        folder = self.folder / "builds" / commit
        if not folder.exists():
            git(repo, "worktree", "add", "--quiet", "--detach", folder, commit)
        yield folder


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "WARM", ("torch",))
    monkeypatch.setenv("TOOLCHAIN", "system")
    write(tmp_path, {"torch-1-py3-none-any.whl": ""})

    def make(files=UPSTREAM):
        project = Verified(tmp_path, files)

        @contextlib.contextmanager
        def overlaid(target, series, wheel, content, commit):
            with project.build("wheel", content.repo, commit) as folder:
                yield Runtime(Path(sys.executable), {"PYTHONPATH": str(folder)})

        @contextlib.contextmanager
        def compile_(subject, commit):
            with project.build("compiled", subject.content.repo, commit) as folder:
                yield Runtime(Path(sys.executable), {"PYTHONPATH": str(folder)})

        monkeypatch.setattr(overlay, "_overlaid", overlaid)
        monkeypatch.setattr(Subject, "_compiled", compile_)
        monkeypatch.setattr(compiled, "recipe_key", lambda *_: "recipe")
        monkeypatch.setattr(behaviours, "plan_pairs", lambda *_: [])
        monkeypatch.setattr(runtime, "key", lambda *_: "packages")
        monkeypatch.setattr(official, "obtain", lambda *_: tmp_path / "torch-1-py3-none-any.whl")
        monkeypatch.setattr(official, "wheel_name", lambda *_: "torch-1-py3-none-any.whl")
        monkeypatch.setenv("PYTORCH_SRC", f"file://{project.upstream}")
        return project

    return make


@pytest.fixture
def project(make):
    return make()


def test_a_sound_series_passes_and_is_cached_by_content(project):
    project.plan()
    project.add_fix("a")
    project.add("step", {"torch/helper.py": "x = 1\n"}, trailers="Prepares: native.patch\n")
    project.add("native", {"torch/csrc/native.cpp": "1\n"}, source(it=value("native", 1)))
    table = project.verify()
    assert project.verdicts == {"a": "proven", "step": "prepares", "native": "proven"}
    assert "prepares native.patch" in table
    assert project.junit_failures == []
    assert project.builds == [
        ("compiled", "Release"),
        ("wheel", "Release"),
        ("wheel", "a"),
        ("compiled", "step"),
        ("compiled", "native"),
    ]

    patch = project.line / "a.patch"
    patch.write_text(patch.read_text().replace("Why.", "Another reason."))
    assert project.verify() == table
    assert project.builds == []

    write(project.root, {"test/test_native.py": source(other=value("native", 1))})
    project.verify()
    assert project.report["files_run"] == 2


def test_patches_that_prove_nothing_are_caught(project):
    project.add("cannot_fail", {"torch/a.json": "1\n"}, source(it="pass"))
    project.add("does_nothing", {"torch/unused.py": "\n"}, source(it=value("b", 1)))
    project.add("skips", {"torch/x.py": "\n"}, source(it="self.skipTest('no GPU')"))
    project.add("empty", {"torch/y.py": "\n"}, "x = 1\n")
    project.add("untested", {"torch/z.py": "\n"})
    project.add("absent", {"torch/w.py": "\n"}, trailers="Test: test/test_absent.py\n")
    project.add("excuse", {"torch/v.py": "\n"}, trailers="Prepares: nothing.patch\n")
    table = project.verify(status=1)
    assert set(project.verdicts.values()) == {"failed"}
    problems = [one["problems"][0] for one in project.report["patches"]]
    expected = [
        "they all pass without the patch",
        "fail with it",
        "proves nothing",
        "collected no tests",
        "no `Test:` trailer",
        "does not exist",
        "names no later patch",
    ]
    assert all(part in problem for part, problem in zip(expected, problems, strict=True))
    assert "no GPU" in table
    assert project.junit_failures.count("proof") == 7


def test_a_test_may_not_break_at_its_patch_or_later(project):
    project.add("a", {"torch/a.json": "1\n"}, source(it=value("a", 1), old=value("a", 0)))
    project.add_fix("b")
    project.add("undo", {"torch/b.json": "2\n"}, source(it=value("b", 2)))
    table = project.verify(status=1)
    assert project.verdicts == {"a": "failed", "b": "failed", "undo": "proven"}
    assert "T::test_old: passed before the patch; after it: failed" in table
    assert "T::test_it: failed at the end of the series" in table


def test_a_crash_is_one_tests_failure_and_a_timeout_proves_nothing(project):
    tests = source(
        a="torch.value('a') or os.abort()",
        b="pass",
        c="with self.subTest(): " + value("a", 1),
    )
    project.add("a", {"torch/a.json": "1\n"}, tests)
    project.add("b", {"torch/b.json": "1\n"}, source(it="torch.value('b') or time.sleep(600)"))
    project.verify(PATCH="a")
    results = [test["before"] for test in project.report["patches"][0]["tests"]]
    assert results == ["crashed", "passed", "failed"]

    assert "1 test timed out" in project.verify(status=1, PATCH="b", TEST_TIMEOUT=1)
    assert project.verdicts == {"b": "failed"}


def test_hunks_in_an_upstream_file_and_failing_imports_are_proof(project):
    tests = (
        UPSTREAM["test/test_upstream.py"] + f"    def test_new(self):\n        {value('a', 1)}\n"
    )
    changes = {"torch/a.json": "1\n", "test/test_upstream.py": tests}
    project.add("a", changes, trailers="Test: test/test_upstream.py::T::test_new\n")
    project.add("new", {"torch/new.py": "\n"}, "import torch.new\n" + source(it="pass"))
    assert "cannot be imported before the patch: ModuleNotFoundError" in project.verify()
    assert [len(one["tests"]) for one in project.report["patches"]] == [1, 1]


def test_a_regression_in_extra_is_traced_and_can_be_declared_intended(project):
    project.plan()
    extra = project.folder / "ours"
    project.add_fix("a")
    project.add_fix("c", folder=extra)
    project.add_fix("b", folder=extra)
    table = project.verify(status=1, EXTRA=extra, ONLY="suites")
    assert "regression: T::test_c: passed unpatched, failed patched; caused by c.patch" in table
    assert project.junit_failures == ["T::test_c"]

    entry = '[[intended]]\ntest = "test_upstream::T::test_c"\nreason = "It was wrong."\n'
    write(extra, {"verify.toml": entry})
    assert "It was wrong." in project.verify(EXTRA=extra, SUITE="test/test_upstream.py")
    assert project.builds == []


def test_flaky_skipped_and_order_dependent_tests_are_told_apart(make, tmp_path):
    once = f"pathlib.Path({str(tmp_path / 'once')!r})"
    suite = source(
        a_leaks="torch.leak = torch.value('b')",
        b_victim="assert not getattr(torch, 'leak', 0)",
        flaky=f"assert not torch.value('a') or {once}.exists() or {once}.touch()",
        skipped="torch.value('a') and self.skipTest('gone')",
        downloads="os.abort()",
    )
    project = make(UPSTREAM | {"test/test_upstream.py": suite})
    project.plan(
        '[[left_out]]\ntest = ["test_upstream::T::test_down*"]\nreason = "It downloads."\n'
    )
    project.add_fix("a")
    project.add_fix("b")
    project.verify(status=1, ONLY="suites")
    (suite,) = project.report["suites"]
    assert {one["test"]: (one["kind"], one["patch"]) for one in suite["changes"]} == {
        "T::test_b_victim": ("regression", "b.patch"),
        "T::test_flaky": ("flaky", None),
        "T::test_skipped": ("regression", "a.patch"),
    }
    assert len(suite["tests"]) == 4


def test_a_suite_in_which_nothing_passes_is_an_error(make):
    project = make(UPSTREAM | {"test/test_upstream.py": "import no_such_module\n"})
    project.plan()
    assert "nothing in test/test_upstream.py passes unpatched" in project.verify(status=1)


def test_a_run_that_is_cut_off_says_what_is_left_and_resumes_within_a_file(project):
    marks = project.folder / "marks"
    mark = f"open({str(marks)!r}, 'a').write('.')"
    # The second test stands in for the clock, the first time that it runs.
    alarm = f"(os.kill({os.getpid()}, 14), time.sleep(600))"
    once = f"pathlib.Path({str(project.folder / 'once')!r})"
    tests = source(a=f"{mark}; {value('a', 1)}", b=f"{once}.exists() or {once}.touch() or {alarm}")
    project.add("a", {"torch/a.json": "1\n"}, tests)
    printed = project.verify(TIME_LIMIT=60)
    assert "The time limit was reached" in printed and "partial" in printed.splitlines()[-1]
    assert project.report["left"] == ["a.patch"]
    project.verify()
    assert project.verdicts == {"a": "proven"}
    assert marks.read_text() == ".."
    project.verify(FRESH=1)
    assert marks.read_text() == "...."


def test_a_python_patch_alone_compiles_nothing(project):
    project.add_fix("a")
    project.add("native", {"torch/csrc/native.cpp": "1\n"}, source(it=value("native", 1)))
    assert "The end of the series was left out" in project.verify(PATCH="a.patch")
    assert {kind for kind, _ in project.builds} == {"wheel"}


def test_a_failed_build_is_named_and_reported(project, monkeypatch):
    def fail(*_):
        raise Failure("native.cpp does not compile")

    monkeypatch.setattr(Subject, "_compiled", fail)
    project.add("native", {"torch/csrc/native.cpp": "?\n"}, source(it="pass"))
    assert "does not compile" in project.run("verify", status=1).stderr
    assert project.junit_failures == ["run"]


def test_only_kernels_outlive_a_run(tmp_path):
    write(tmp_path, {"ab/kernel.so": "", "fxgraph/ab/graph": "", "aotautograd/graph": ""})
    runner._keep_only_kernels(tmp_path).unlink()
    assert [path.name for path in tmp_path.iterdir()] == ["ab"]
    assert (tmp_path / "ab/kernel.so").exists()


@pytest.mark.parametrize(
    "variables, plan, message",
    [
        ({"PATCH": "aa.patch"}, "", "Did you mean a.patch?"),
        ({"SUITE": "test_nothing"}, "", "has no test/test_nothing.py"),
        ({"ONLY": "a"}, "", "not one of patches, suites"),
        ({"TIME_LIMIT": "soon"}, "", "not a positive number"),
        ({}, "suite = []", "unknown key suite"),
        ({}, '[[intended]]\ntest = "test_upstream::T"', "needs a test and a reason"),
    ],
)
def test_bad_input_is_explained(project, variables, plan, message):
    project.add_fix("a")
    project.plan(plan)
    assert message in project.run("verify", status=1, **variables).stderr


def test_a_status_must_agree_with_the_newest_release(project):
    project.add_fix("a", trailers="Upstream-Status: Pending\n")
    project.add_fix("b", trailers="Upstream-Status: Backport [https://example.org/1]\n")
    project.add("spoil", {"torch/c.json": "1\n"}, trailers="Prepares: mend.patch\n")
    mended = {"torch/c.json": "00\n"}, source(it=value("c", 0))
    project.add("mend", *mended, trailers="Upstream-Status: Pending\n")
    printed = project.verify(status=1, PATCH="a,b,mend")
    assert project.verdicts == {"a": "proven", "b": "failed", "mend": "failed"}
    assert "it says Backport, but test/test_b.py::T::test_it does not pass" in printed
    assert "it says Pending, but all that it fixes passes" in printed


def test_a_test_that_the_newest_release_skips_says_nothing_of_the_status(project):
    skips = "os.path.exists(os.path.join(torch.__path__[0], 'old.json')) or self.skipTest('new'); "
    project.add("age", {"torch/old.json": "1\n"}, trailers="Prepares: a.patch\n")
    tests = source(it=skips + value("a", 1))
    status = "Upstream-Status: Backport [https://example.org/1]\n"
    project.add("a", {"torch/a.json": "1\n"}, tests, trailers=status)
    project.verify(PATCH="a")
    assert project.verdicts == {"a": "proven"}


def test_a_failure_is_never_taken_from_the_cache(project):
    ready = project.folder / "ready"
    tests = source(it=f"{value('b', 1)} and os.path.exists({str(ready)!r})")
    project.add("a|b", {"torch/a.json": "1\n"}, trailers="Prepares: a.patch\n")
    project.add("a", {"torch/b.json": "1\n"}, tests)
    project.verify(status=1)
    assert r"| a\|b.patch |" in (project.root / "reports" / LINE / "verify.md").read_text()
    ready.touch()
    project.verify()


def test_a_suite_whose_tests_are_hidden_is_an_error(make):
    hidden = source(a="pass", b="pass") + "T = None\ndef test_left(): pass\n"
    project = make(UPSTREAM | {"test/test_upstream.py": hidden})
    project.plan()
    assert "defines 3 tests, and 2 of them are not collected" in project.verify(status=1)


def test_a_librarys_suite_runs_from_its_pinned_archive(project, monkeypatch):
    monkeypatch.setattr(runtime, "extras", lambda *_: project.folder)
    contents = {
        "lib/__init__.py": "import torch\nnumber = torch.value('a')\n",
        "test/conftest.py": "import pytest\n@pytest.fixture\ndef zero(): return 0\n",
        "test/test_lib.py": "import lib\ndef test_it(zero): assert lib.number == zero\n",
    }
    write(project.folder / "lib-1.0", contents)
    name = project.cache / "downloads/lib-1.0"
    archive = Path(shutil.make_archive(name, "gztar", project.folder, "lib-1.0"))
    pinned = f'[[libraries]]\nfile = "{archive.name}"\nsha256 = "{files.sha256(archive)}"\n'
    write(project.line.parent, {"common/verify.toml": f'suites = ["lib:test/test_lib"]\n{pinned}'})
    write(project.line, {"verify.toml": 'include = ["../common/verify.toml"]\n'})
    project.add_fix("a")
    printed = project.verify(status=1, ONLY="suites")
    assert "| lib 1.0 |" in printed
    assert "regression: test_it: passed unpatched, failed patched; caused by a.patch" in printed


def test_a_suite_that_the_source_lacks_comes_from_the_default_line(make):
    old = "from torch.gone import name\n" + source(c=value("c", 0), stale="name()")
    project = make(UPSTREAM | {"test/test_old.py": old})
    newer = commit(project.upstream, "Next", {"test/test_old.py": None})
    pin = (project.line / "base.toml").read_text()
    pin = pin.replace(project.pin, newer).replace(LINE, "2.7.0")
    write(project.line.with_name("2.7.0"), {"base.toml": pin, "series": ""})
    project.run("apply")
    printed = project.verify(LINE="2.7.0", SUITE="test_old")
    assert "| PyTorch 2.6.0 | 1 passed, 1 failed | 1 passed, 1 failed | 0" in printed
