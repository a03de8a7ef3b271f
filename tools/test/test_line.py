"""A new line from miniature wheels on an index of the test's own. A test is a script of asserts."""

import hashlib
import tomllib

import pytest
from packaging import tags

from authoring import changed, saved
from support import git, numbered, write
from torchpatch import environments
from torchpatch.testing import release, runtime
from torchpatch.testing.journal import Outcome, Result, Run
from torchpatch.wheels.chain import wheel_chain
from wheels import make_wheel, pinned_project

NEW = {"VERSION": "2.7.1"}


def run_tests(lab, series, patches, *, patched):
    """Each test file holds a text that torch must have."""
    (wheel,) = lab.target.cache.downloads.glob(f"torch-{series.pin.version}-*")
    series = series if patched else type(series)(series.folder, series.pin, ())
    chain = wheel_chain(lab.target.cache, series, wheel)
    source = git(chain.repo, "grep", "-h", "", chain.head, "--", "torch").encode()
    return {
        file: Run({"test": Result(Outcome.PASSED if text in source else Outcome.FAILED)})
        for patch in patches
        for file, text in patch.test_contents.items()
    }


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = pinned_project(tmp_path)
    for name, files, trailers in [
        ("helper", {"torch/helper.py": "1\n"}, "Prepares: fixed.patch"),
        ("fixed", {"torch/a.py": numbered("a", line3="fixed = 1")}, "Test: test/test_fixed.py"),
        ("same", {"torch/new.py": "same = 1\n"}, "Test: test/test_same.py"),
        ("near", {"torch/__init__.py": numbered("init", line9="near")}, "Depends: fixed.patch"),
        ("clash", {"torch/b.py": numbered("b", line9="clash = 1")}, "Test: test/test_clash.py"),
        ("native", {"torch/csrc/c.cpp": "\n"}, "Needs-Build: C++"),
    ]:
        project.add_patch(f"{name}.patch", files, f"{name}\n\n{trailers}")
        write(project.root, {f"test/test_{name}.py": f"{name} = 1"})
    wheel = make_wheel(
        tmp_path / f"index/torch/torch-2.7.1-{next(iter(tags.cpython_tags()))}.whl",
        {
            "torch/version.py": f"git_version = '{'7' * 40}'\n",
            "torch/a.py": numbered("a", line4="fixed = 1  # another way"),
            "torch/b.py": numbered("b", line9="theirs"),
            "torch/__init__.py": numbered("init", line11="# moved on"),
        },
        version="2.7.1",
    )
    project.wheels = {
        wheel.name: hashlib.sha256(wheel.read_bytes()).hexdigest(),
        "torch-2.7.1-cp311-cp311-win_arm64.whl": "1" * 64,
    }
    links = (f'<a href="{name}#sha256={sha256}"></a>' for name, sha256 in project.wheels.items())
    write(wheel.parent, {"index.html": "".join(links)})
    monkeypatch.setattr(
        environments, "pip_settings", lambda: {"index-url": str(tmp_path / "index")}
    )
    monkeypatch.setattr(release, "run_tests", run_tests)
    monkeypatch.setattr(runtime, "pin_dependencies", lambda *_: None)
    project.new, project.before = project.root / "patches/2.7.1", saved(project)
    said = project.run("line", status=1, **NEW).stderr
    assert "clash.patch (5 of 5) conflicts" in said and "need a compiler: native.patch" in said
    assert project.place.lines() == ["2.6.0"]
    return project


def resolve(project, text):
    write(tree := project.root / "pytorch/2.7.1", {"torch/b.py": numbered("b", line9=text)})
    git(tree, "add", "--all")


def test_it_lists_what_applies_copies_what_differs_and_drops_what_passes(project):
    resolve(project, "theirs; clash = 1")
    shown = project.run("line", CONTINUE=1, **NEW).stdout
    assert "dropped: its test passes without it" in shown and "passed  test/test_clash.py" in shown
    assert (project.new / "series").read_text() == "../2.6.0/same.patch\nnear.patch\nclash.patch\n"
    assert "Depends" not in (project.new / "near.patch").read_text()
    pin = tomllib.loads((project.new / "base.toml").read_text())
    assert (pin["version"], pin["commit"], pin["wheels"]) == ("2.7.1", "7" * 40, project.wheels)
    assert project.before.items() <= saved(project).items()


def test_a_test_that_fails_on_the_new_line_fails_the_command(project):
    resolve(project, "wrongly merged")
    project.run("rebase", CONTINUE=1, LINE="2.7.1")
    assert "FAILED  test/test_clash.py" in project.run("line", status=1, **NEW).stdout


def test_an_abort_leaves_no_line(project):
    project.run("line", ABORT=1, **NEW)
    assert not project.new.exists() and changed(project, project.before) == set()
    assert "not a release" in project.run("line", VERSION="../x", status=1).stderr
