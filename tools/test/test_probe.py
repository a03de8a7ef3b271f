"""The probe's machinery, with examples that are planted in place of the real ones."""

import json
import shutil
import sys

import pytest

from support import write
from torchpatch.probe import host

PLANTED = """
import os, signal
from . import driver
from .registry import example

example("t", "agrees")(lambda: ([1.0, (2, "a")], [1.0000001, [2, "a"]]))
example("t", "differs")(lambda: ([0.0], [3.0]))
example("t", "is short")(lambda: ([1], [1, 2]))
example("t", "divides")(lambda: 1 / 0)
example("t", "dies")(lambda: os.kill(os.getpid(), signal.SIGSEGV))
"""


@pytest.fixture
def planted(tmp_path, monkeypatch):
    guest = tmp_path / "guest"
    write(guest, {"__init__.py": "", "planted.py": PLANTED})
    for name in ("driver.py", "registry.py"):
        shutil.copy(host.GUEST / name, guest)
    write(tmp_path, {"site/torch/__init__.py": "__version__ = '2.6.0+cpu'\n"})
    monkeypatch.setattr(host, "GUEST", guest)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    return tmp_path / "site/torch"


def test_each_kind_of_fault_gets_its_verdict(project, planted):
    (found,) = json.loads(project.run("probe", PYTHON=sys.executable, JSON=1).stdout)[
        "environments"
    ]
    assert [(one["verdict"], one["detail"]) for one in found["findings"]] == [
        ("right", ""),
        ("silently wrong", "got [0.0], not [3.0]"),
        ("silently wrong", "got [1], not [1, 2]"),
        ("raises", "ZeroDivisionError: division by zero"),
        ("crashes", "SIGSEGV"),
    ]


def test_an_example_that_waits_for_ever_hangs(project, planted):
    sleeper = "driver.IDLE_SECONDS = 0.1\nexample('t', 'sleeps')(signal.pause)\n"
    write(host.GUEST, {"planted.py": PLANTED.partition("\n\n")[0] + "\n" + sleeper})
    assert "hangs: 1" in project.run("probe", PYTHON=sys.executable).stdout


def test_interpreters_stand_side_by_side(project, planted, tmp_path):
    write(tmp_path / "patched/torch", {"torchpatch.json": '{"profile": "wheel"}'})
    shutil.copy(planted / "__init__.py", tmp_path / "patched/torch")
    script = f'#!/bin/sh\nPYTHONPATH={tmp_path}/patched exec {sys.executable} "$@"\n'
    write(tmp_path, {"other": script})
    (tmp_path / "other").chmod(0o755)
    lines = project.run("probe", PYTHON=sys.executable, COMPARE=tmp_path / "other").stdout.split(
        "\n"
    )
    cells = [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines]
    assert cells[0] == ["Example", "2.6.0+cpu", "2.6.0, make wheel"]
    assert ["dies", "crashes", "crashes"] in cells
    assert "2.6.0+cpu: 1 of 5 right; silently wrong: 2; raises: 1; crashes: 1" in lines


def test_an_interpreter_without_a_working_torch_is_named(project, planted, tmp_path):
    write(planted, {"__init__.py": "raise ImportError('libtorch is missing')\n"})
    assert "libtorch is missing" in project.run("probe", PYTHON=sys.executable, status=1).stderr
    write(tmp_path, {"bare/python3": f'#!/bin/sh\nPYTHONPATH= exec {sys.executable} -S "$@"\n'})
    (tmp_path / "bare/python3").chmod(0o755)
    error = project.run("probe", PATH=tmp_path / "bare", status=1).stderr
    assert "bare/python3 has no PyTorch" in error and "PYTHON=" in error
    assert "is not a program" in project.run("probe", COMPARE="absent", status=1).stderr
