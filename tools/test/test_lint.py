"""A script with lintrunner's command line and output stands in for it and for its linters."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import UPSTREAM_FILES, Project, numbered, write
from torchpatch.lint import lintrunner
from torchpatch.testing import selftest

LINTRUNNER = f"""#!{sys.executable} -S
import json, sys
given = dict(word[2:].split("=") for word in sys.argv[1:])
taken = given["take"].split(",")
assert "TESTOWNERS" not in taken
open(sys.argv[0] + ".calls", "a").write(".")
def say(code, path, **more):
    if code in taken:
        print(json.dumps(dict(code=code, path=path, severity="error", name="rule") | more))
for path in open(given["paths-from"]).read().splitlines():
    text = open(path).read()
    for number, line in enumerate(text.splitlines(), 1):
        if "BAD" in line:
            say("FLAKE8", path, line=number, description="is bad")
        if "MISTYPED" in line:
            say("MYPY", path, line=number, description="is mistyped")
    if "ugly" in text:
        say("PYFMT", path, original=text, replacement=text.replace("ugly", "neat"))
    if "CHOKE" in text:
        say("PYFMT", path, name="command-failed", description="choked")
"""
CONFIG = "".join(
    f'[[linter]]\ncode = "{code}"\ncommand = ["python3"]\n'
    for code in ("FLAKE8", "PYFMT", "MYPY", "TESTOWNERS")
)
OLD = {"line1": "BAD old", "line3": "ugly old", "line5": "MISTYPED old"}
OWNED = '# Owner(s): ["module: unknown"]\n'


@pytest.fixture
def project(tmp_path, monkeypatch):
    files = {".lintrunner.toml": CONFIG, "torch/a.py": numbered("a", **OLD)}
    write(tmp_path, {"bin/lintrunner": LINTRUNNER})
    (tmp_path / "bin/lintrunner").chmod(0o755)
    monkeypatch.setattr(lintrunner, "environment", lambda cache: tmp_path / "bin/python")
    return Project(tmp_path, UPSTREAM_FILES | files)


def add(project, name, files=None, trailers=None, test=OWNED, folder=None):
    if trailers is None:
        write(folder or project.root, {f"test/test_{name}.py": test})
        trailers = f"Upstream-Status: Pending\nTest: test/test_{name}.py"
    files = files or {f"torch/{name}.py": "x = 1\n"}
    project.add_patch(f"{name}.patch", files, f"[test] {name}\n\nWhy.\n\n{trailers}", folder)


def test_only_what_a_patch_introduces_is_reported_and_under_its_name(project):
    def a(**more):
        return {"torch/a.py": "# Everything moves down.\n" + numbered("a", **OLD, **more)}

    add(project, "clean", a())
    add(project, "first", a(line9="BAD for a while", line12="MISTYPED"))
    add(project, "second", a(line12="MISTYPED", line18="ugly new"), test=OWNED + "BAD test\n")
    printed = project.run("lint", status=1).stdout
    assert printed.splitlines() == [
        "2.6.0/first.patch:",
        "  torch/a.py:10: FLAKE8: rule is bad",
        "  torch/a.py:13: MYPY: rule is mistyped",
        "",
        "2.6.0/second.patch:",
        "  test/test_second.py:2: FLAKE8: rule is bad",
        "  torch/a.py:19: PYFMT: rule",
        "    -ugly new",
        "    +neat new",
        "",
        "Left out TESTOWNERS: it contacts the network.",
        "FAILED: 4 findings",
    ]
    calls = (project.folder / "bin/lintrunner.calls").read_text()
    assert project.run("lint", status=1).stdout == printed
    assert (project.folder / "bin/lintrunner.calls").read_text() == calls
    assert "Passed" in project.run("lint", PATCH="clean").stdout
    assert "mistyped" not in project.run("lint", status=1, SKIP_LINTERS="mypy").stdout


def test_a_linter_that_cannot_check_fails_even_if_it_could_not_before(project):
    add(project, "first", {"torch/b.py": "CHOKE\n"})
    add(project, "second", {"torch/b.py": "CHOKE still\n"})
    assert "could not check: choked" in project.run("lint", status=1, PATCH="second").stdout


@pytest.mark.parametrize(
    "printed, checked",
    [("Found 1 error in 1 file (checked 2 source files)", True), ("FileNotFoundError", False)],
)
def test_a_mypy_that_checked_nothing_is_an_error(tmp_path, printed, checked):
    write(tmp_path, {"python3": f"#!/bin/sh\necho '{printed}'\nexit 1\n"})
    (tmp_path / "python3").chmod(0o755)
    command = ["sh", Path(lintrunner.__file__).with_name("dmypy.sh"), "run", "--"]
    result = subprocess.run(command, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, capture_output=True)
    assert (b"INTERNAL ERROR" not in result.stderr) == checked


def test_trailers_tests_and_folders_are_checked(project):
    add(project, "sound")
    add(project, "ownerless", test="pass\n")
    add(project, "bare", trailers="")
    add(project, "wrong", trailers="Upstream-Status: Backport\nTest: test/test_gone.py")
    add(project, "shares", trailers="Upstream-Status: Pending\nTest: test/test_sound.py")
    write(project.root, {"test/test_orphan.py": OWNED, "patches/common/stray.patch": ""})
    write(project.line, {"recipe/series": "own.patch\n", "recipe/own.patch": ""})
    printed = project.run("lint", status=1, ONLY="series").stdout
    for problem in [
        "test/test_ownerless.py has no `# Owner(s):` line",
        "no `Upstream-Status:` trailer",
        "no `Test:` trailer",
        "`Upstream-Status: Backport` is not one of",
        "`Test: test/test_gone.py` does not exist",
        "test/test_sound.py already belongs to sound.patch",
        "test/test_orphan.py: series: no patch names this",
        "common/stray.patch: series: no series file lists this patch",
    ]:
        assert problem in printed
    assert "FAILED: 8 findings" in printed


def test_a_teams_patches_are_linted_but_need_no_upstream_status(project):
    extra = project.folder / "ours"
    write(extra, {"test/test_own.py": "pass\n"})
    add(project, "own", {"torch/b.py": "BAD\n"}, "Test: test/test_own.py", folder=extra)
    printed = project.run("lint", status=1, EXTRA=extra).stdout
    assert printed.startswith("EXTRA/own.patch:\n  torch/b.py:1: FLAKE8")
    assert "FAILED: 1 finding" in printed


def test_the_table_of_behaviours_has_a_column_for_each_line(project):
    write(project.root, {"pyproject.toml": ""})
    write(project.line, {"series": "# A | topic\n"})
    add(project, "both")
    add(project, "native", {"torch/csrc/c.cpp": "\n"})
    add(project, "old")
    newer = project.line.with_name("2.16.0")
    pin = (project.line / "base.toml").read_text().replace("2.6.0", "2.16.0")
    record = '"test/test_old.py" = "upstream"\n'
    listed = "# A | topic\n../2.6.0/both.patch\n"
    write(newer, {"base.toml": pin, "series": listed, "behaviours.toml": record})
    project.run("lint", ONLY="series", FIX=1)
    page = (project.root / "docs/patches.md").read_text()
    assert re.sub(r"\(\.\./\S+\)", "", page).splitlines()[-6:] == [
        "| Behaviour | 2.6.0 | 2.16.0 |",
        "| --- | --- | --- |",
        "| **A \\| topic** |  |  |",
        "| [both] | [patch] | [patch] |",
        "| [native] | [build] |  |",
        "| [old] | [patch] | upstream |",
    ]
    project.run("lint", ONLY="series")
    add(project, "more")
    printed = project.run("lint", status=1, ONLY="series").stdout
    assert "docs/patches.md: docs: is out of date" in printed


def test_each_check_of_the_tools_code_runs(project, monkeypatch):
    monkeypatch.setattr(selftest, "environment", lambda cache: Path(sys.executable))
    config = '[tool.mypy]\nfiles = ["tool.py"]\n'
    write(project.root, {"pyproject.toml": config, "tool.py": "x: int='one'\ny = undefined\n"})
    printed = project.run("lint", status=1, ONLY="code").stdout
    for part in ("F821", "ruff format:", "[assignment]", "import-linter:", "docs/options.md"):
        assert part in printed
