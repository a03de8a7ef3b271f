"""Each test file runs in a fork of one process that has imported torch."""

import contextlib
import fcntl
import sys
from pathlib import Path

import pytest

from support import write
from torchpatch.build.target import Target
from torchpatch.cache import Cache
from torchpatch.testing import runner
from torchpatch.testing.lab import Lab
from torchpatch.testing.tasks import Loose, Runtime, Task, Torch

TORCH = """
import os, types
importer, touched = os.getpid(), []
cuda = types.SimpleNamespace(is_available=lambda: {gpu})
"""
FORKED = "import os, torch\ndef test_it(): assert torch.importer != os.getpid()\n"


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "WARM", ("torch", "torch.compiler"))

    def prepare(tests, gpu=False, compiler="", seconds=900):
        write(tmp_path, {"torch/__init__.py": TORCH.format(gpu=gpu), "torch/compiler.py": compiler})
        runtime = Runtime(Path(sys.executable), {"PYTHONPATH": str(tmp_path)})
        torch = Torch("key", "2.6.0", "binaries", "it", lambda: contextlib.nullcontext(runtime))
        lab = Lab(
            Target(Cache(tmp_path / "cache"), runtime.python, jobs=1, toolchain="system"),
            test_seconds=seconds,
        )
        loose = Loose({f"test/test_{n}.py": text.encode() for n, text in enumerate(tests)})
        return lab, [Task(torch, loose, file) for file in loose.contents]

    return prepare


@pytest.fixture
def check(prepare):
    def check(*arguments, **options):
        lab, tasks = prepare(*arguments, **options)
        return [result.outcome for result in lab.check(tasks).values()]

    return check


def test_a_command_keeps_a_result_that_another_takes_out_of_the_cache(prepare):
    (lab, (task,)), (other, _) = prepare([FORKED]), prepare([FORKED])
    lab.run([task])
    other.forget(task)
    assert other.result(task) is None
    assert lab.result(task).passed


def test_files_share_the_imports_and_nothing_else(check):
    touches = "def test_more(): assert not torch.touched; torch.touched.append(1)\n"
    assert check([FORKED + touches] * 2) == ["passed"] * 4


@pytest.mark.parametrize(
    "machine", [{"gpu": True}, {"compiler": "1 / 0"}, {"compiler": "import os; os.abort()"}]
)
def test_a_file_imports_torch_itself_where_forking_will_not_do(check, machine):
    assert check([FORKED.replace("!=", "==")], **machine) == ["passed"]


def test_a_test_that_hangs_is_ended_with_its_ranks(check, tmp_path):
    lock = tmp_path / "lock"
    hangs = (
        "import fcntl, os, time\n"
        "def test_hangs():\n"
        f"    fcntl.flock(held := open({str(lock)!r}, 'a'), fcntl.LOCK_EX)\n"
        "    os.fork()\n"
        "    time.sleep(600)\n"
        "def test_next(): pass\n"
    )
    assert check([hangs], seconds=2) == ["timed out", "passed"]
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
