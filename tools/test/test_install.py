"""`install` and `uninstall`, on environments that pip and uv really made."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import uv

from support import numbered, write
from torchpatch.wheels import variant
from wheels import make_wheel, pinned_project, record_hash

FIXED = numbered("a", line5="fixed = True")
SHOW = "import torch.a, torch.new.x; print(torch.a.fixed, torch.new.x.x)"
# Ends the process just before its Nth rename or removal inside the environment.
STOP = """
import os, sys
left = [{number}]
def hook(event, arguments):
    if event in ("os.rename", "os.remove") and "site-packages" in str(arguments):
        left[0] -= 1
        if left[0] == 0:
            {action}
sys.addaudithook(hook)
"""


def run_uv(project, *words, cwd=None):
    env = os.environ | {"UV_CACHE_DIR": str(project.folder / "uv"), "UV_LINK_MODE": "hardlink"}
    env.pop("VIRTUAL_ENV", None)
    command = [uv.find_uv_bin(), "--offline", *words]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def run_pip(project, *words):
    command = [sys.executable, "-m", "pip", "--isolated", "--python", project.python, *words]
    subprocess.run(command, check=True, capture_output=True)


def official(project, version="2.6.0+cpu", changes=None):
    path = project.folder / f"wheels/torch-{version}-py3-none-any.whl"
    return make_wheel(path, changes, version=version, variant="+cpu")


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
        if "__pycache__" not in path.parts
    }


def imported(project):
    return subprocess.check_output([project.python, "-c", SHOW], text=True).split()


@pytest.fixture
def project(tmp_path):
    """The pinned wheel is another variant than the installed one, and cannot be had."""
    project = pinned_project(tmp_path)
    pin = project.line / "base.toml"
    pin.write_text(
        f'python_sha256 = "{variant.python_sha256(project.official)}"\n{pin.read_text()}'
    )
    project.official.unlink()
    project.add_patch("fix.patch", {"torch/a.py": FIXED})
    project.add_patch("files.patch", {"torch/new/x.py": "x = 1\n", "torch/b.py": None})
    project.add_patch("cpp.patch", {"torch/csrc/c.cpp": "new\n"})
    project.python = tmp_path / "app/.venv/bin/python"
    run_uv(project, "venv", "--python", sys.executable, tmp_path / "app/.venv")
    run_uv(project, "pip", "install", "--python", project.python, official(project))
    project.site = next(tmp_path.glob("app/.venv/lib/*/site-packages"))
    return project


def test_install_and_uninstall(project):
    before, cached = contents(project.site), contents(project.folder / "uv")
    assert (project.site / "torch/a.py").stat().st_nlink > 1
    assert "cpp.patch" in project.run("install", PYTHON=project.python, OFFLINE=1).stderr
    assert imported(project) == ["True", "1"] and not (project.site / "torch/b.py").exists()
    assert contents(project.folder / "uv") == cached
    (torch,) = importlib.metadata.distributions(name="torch", path=[str(project.site)])
    assert torch.version == "2.6.0+cpu"
    for file in torch.files:
        data = file.read_binary()
        assert not file.hash or record_hash(data) == f"sha256={file.hash.value}"
    manifest = json.loads(project.run("status", PYTHON=project.python, JSON=1).stdout)
    assert [one["name"] for one in manifest["patches"]] == ["fix.patch", "files.patch"]

    stamp = (project.site / "torch/a.py").stat()
    assert "already has 2 patches" in project.run("install", PYTHON=project.python).stderr
    assert (project.site / "torch/a.py").stat().st_ino == stamp.st_ino
    project.run("install", PYTHON=project.python, SKIP="files")
    assert (project.site / "torch/b.py").exists() and not (project.site / "torch/new").exists()
    project.run("uninstall", PYTHON=project.python)
    assert contents(project.site) == before
    assert "has put nothing" in project.run("uninstall", PYTHON=project.python).stderr


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_installer_removes_all_of_it(project, installer):
    project.run("install", PYTHON=project.python)
    if installer == "pip":
        run_pip(project, "uninstall", "--yes", "torch")
    else:
        run_uv(project, "pip", "uninstall", "--python", project.python, "torch")
    assert not list(project.site.glob("torch*"))


def test_a_uv_project_keeps_the_fixes(project):
    app = project.folder / "app"
    settings = '[tool.uv]\nno-index = true\nfind-links = ["../wheels"]\n'
    header = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
    write(app, {"pyproject.toml": f'{header}dependencies = ["torch==2.6.0+cpu"]\n{settings}'})
    for _ in ("first", "rebuilt"):
        shutil.rmtree(app / ".venv")
        run_uv(project, "sync", "--python", sys.executable, cwd=app)
        assert "fixed" not in (project.site / "torch/a.py").read_text()
        project.run("install", PYTHON=project.python)
        run_uv(project, "sync", "--locked", cwd=app)
        assert imported(project) == ["True", "1"]


@pytest.mark.parametrize(
    ("command", "action"),
    [
        ("install", "os._exit(9)"),
        ("install", "raise OSError(28, 'No space left on device')"),
        ("uninstall", "os._exit(9)"),
    ],
)
def test_a_run_that_is_cut_off_anywhere_is_recovered(project, command, action):
    before = contents(project.site)
    for number in range(1, 100):
        if command == "uninstall":
            project.run("install", PYTHON=project.python)
        prelude = STOP.format(number=number, action=action)
        child = project.start(command, PYTHON=str(project.python), prelude=prelude)
        printed = child.communicate()[0]
        assert "Traceback" not in printed
        if "raise" in action:
            fixed = (project.site / "torch/a.py").read_text() == FIXED
            assert fixed == (project.site / "torch/torchpatch.json").exists()
        if number % 2:
            project.run("install", PYTHON=project.python)
            assert imported(project) == ["True", "1"]
        project.run("uninstall", PYTHON=project.python)
        assert contents(project.site) == before
        if child.returncode == 0 and number > 8:
            return
    pytest.fail("it never ran to its end")


def test_what_is_not_the_pinned_release_is_left_alone(project):
    def refused(command="install"):
        before = contents(project.site)
        error = project.run(command, PYTHON=project.python, status=1).stderr
        assert contents(project.site) == before
        return error

    def replace_with(wheel):
        options = ["--python", project.python, "--reinstall", "--no-cache"]
        run_uv(project, "pip", "install", *options, wheel)

    project.run("install", PYTHON=project.python)
    write(project.site, {"torch/a.py": "mine\n"})
    assert "torch/a.py" in refused() and "torch/a.py" in refused("uninstall")
    replace_with(official(project))
    write(project.site, {"torch/new/x.py": "mine\n"})
    assert "x.py is in the way" in refused()
    write(project.site, {"torch/__init__.py": "mine\n"})
    assert "torch/__init__.py (changed)" in refused()
    replace_with(official(project, "2.6.0+vendor", {"torch/__init__.py": "theirs\n"}))
    assert "does not have the Python files of the official 2.6.0" in refused()
    replace_with(official(project, "2.6.0+cpu.torchpatch.wheel.s1"))
    assert "comes from a patched wheel" in refused()
    replace_with(official(project, "2.7.1"))
    assert "2.7.1, which has no line" in refused() and "nearest lines: 2.6.0" in refused()


def test_the_environment_must_be_named_on_the_command_line(project, monkeypatch):
    monkeypatch.setenv("PYTHON", str(project.python))
    assert "PYTHON is not given" in project.run("install", status=1).stderr
    assert "has no PyTorch" in project.run("install", PYTHON=sys.executable, status=1).stderr


def test_the_line_comes_from_python_or_wheel(project):
    newer = project.root / "patches/newer"
    wheel = official(project, "2.7.0")
    write(newer, {"base.toml": f'version = "2.7.0"\ncommit = "{project.pin}"\n', "series": ""})
    made = project.run("wheel", WHEEL=wheel).stdout.strip()
    assert json.loads(zipfile.ZipFile(made).read("torch/torchpatch.json"))["patches"] == []
    run_uv(project, "pip", "install", "--python", project.python, wheel)
    error = project.run("wheel", PYTHON=project.python, status=1).stderr
    assert "no wheel of PyTorch 2.7.0" in error
    assert (
        "this line pins 2.6.0" in project.run("wheel", WHEEL=wheel, LINE="2.6.0", status=1).stderr
    )


def test_a_patch_of_the_users_that_needs_a_compiler_is_not_left_out(project):
    team = project.folder / "team"
    project.add_patch("team.patch", {"torch/csrc/team.cpp": "new\n"}, folder=team)
    for command in ("install", "wheel"):
        error = project.run(command, PYTHON=project.python, EXTRA=team, status=1).stderr
        assert "team.patch changes torch/csrc/team.cpp" in error and "SKIP=team.patch" in error
    project.run("install", PYTHON=project.python, EXTRA=team, SKIP="team.patch")
