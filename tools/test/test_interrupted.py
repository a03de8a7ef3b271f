"""Each command that writes is cut off at every file replacement, and the next one mends it."""

import errno
import itertools
import os
import random
import shutil
import sys
import threading

import pytest

from authoring import (
    SENDER,
    amend,
    contents,
    pretend_github,
    rebase,
    release,
    saved,
    three_patches,
)
from support import commit, git, numbered, write
from torchpatch.series import transaction

CUT_OFF = 99


def kill():
    os._exit(CUT_OFF)


def interrupt():
    raise KeyboardInterrupt


def fill_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def cut_off(work, count, fault):
    """Do `work` in a child, with `fault` at its `count`th rename. Return whether it got there."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == CUT_OFF
    seen = 0

    def hook(event, arguments):
        nonlocal seen
        creates = event == "open" and arguments[2] & os.O_CREAT and "lock" not in str(arguments[0])
        if event == "os.rename":
            seen += 1
        # A disk stays full.
        if (event == "os.rename" and seen == count) or (
            fault is fill_disk and seen >= count and creates
        ):
            fault()

    try:
        sys.addaudithook(hook)
        work()
    finally:
        os._exit(CUT_OFF if seen >= count else 0)


def survives(project, command, variables, seed):
    """A reader sees the old files or the new, and the same command again gives the new."""
    rng, pristine = random.Random(seed), project.folder.with_name(f"{project.folder.name}-copy")
    shutil.copytree(project.folder, pristine, symlinks=True)
    before = saved(project)
    project.run(command, **variables)
    after, tree = saved(project), git(project.tree, "rev-parse", "HEAD^{tree}")
    assert before != after
    for count in itertools.count(1):
        shutil.rmtree(project.folder)
        shutil.copytree(pristine, project.folder, symlinks=True)
        fault = rng.choice([kill, kill, interrupt, fill_disk])
        if not cut_off(lambda: project.run(command, **variables), count, fault):
            return count
        if rng.random() < 0.5:
            project.selection.load()
            assert saved(project) in (before, after), (count, fault)
        if "CONTINUE" not in variables or (project.selection.load() and saved(project) == before):
            project.run(command, **variables)
        project.run("apply")
        assert saved(project) == after, (count, fault)
        assert git(project.tree, "rev-parse", "HEAD^{tree}") == tree
        assert git(project.tree, "status", "--porcelain", "--branch") == "## torchpatch"


def test_export(project):
    three_patches(project).run("apply")
    amend(project, 1, {"torch/a.py": numbered("a", line3="one = 11")})
    rebase(project, "2d")
    commit(
        project.tree, "New\n\nTest: test/test_new.py", {"n.py": "1\n", "test/test_new.py": "1\n"}
    )
    assert survives(project, "export", {}, seed=1) > 10


def test_rebase(project):
    three_patches(project).run("apply")
    taken = {"torch/b.py": numbered("b", line10="two = 2")}
    release(project, taken | {"torch/a.py": numbered("a", line17="# near")})
    assert survives(project, "rebase", {"ONTO": "v2.7.0"}, seed=2) > 15


def test_rebase_after_a_conflict(project):
    three_patches(project).run("apply")
    release(project, {"torch/b.py": numbered("b", line10="theirs")})
    project.run("rebase", ONTO="v2.7.0", status=1)
    write(project.tree, {"torch/b.py": numbered("b", line10="both")})
    git(project.tree, "add", "--all")
    assert survives(project, "rebase", {"CONTINUE": 1}, seed=3) > 10


def test_submit(project, monkeypatch):
    pretend_github(monkeypatch)
    three_patches(project).run("apply")
    variables = {"PATCH": "two", "CONFIRM": 1, **SENDER}
    assert survives(project, "submit", variables, seed=4) > 8


@pytest.mark.parametrize("command", ["apply", "rebase"])
def test_git_killed_in_the_middle_of_a_checkout(project, command):
    three_patches(project).run("apply")
    head, before = git(project.tree, "rev-parse", "HEAD"), saved(project)
    release(project, {"added.py": "1\n", "torch/b.py": numbered("b", line1="# new")})
    write(project.tree, {".git/info/attributes": "torch/b.py filter=kill\n", "notes": "mine\n"})
    git(project.tree, "config", "filter.kill.smudge", "kill -9 $PPID")
    project.run("rebase", ONTO="v2.7.0", status=1)
    assert (project.tree / ".git/index.lock").exists()
    git(project.tree, "config", "--unset", "filter.kill.smudge")
    project.run(command, **({"CONTINUE": 1} if command == "rebase" else {}))
    assert git(project.tree, "status", "--porcelain", "--branch") == "## torchpatch\n?? notes"
    assert (git(project.tree, "rev-parse", "HEAD") == head) == (command == "apply")
    assert saved(project).keys() == before.keys()


@pytest.mark.parametrize("reader", ["ours", "team"])
def test_a_reader_of_either_folder_ends_the_change_in_both(tmp_path, reader):
    folders = [tmp_path / "ours", tmp_path / "team"]
    writes = {folders[0] / "a": b"new", folders[0] / "b": None, folders[1] / "c": b"new"}
    old = {"ours/a": b"old", "ours/b": b"old", "team/c": b"old"}
    for count, wanted in enumerate([old, *[{"ours/a": b"new", "team/c": b"new"}] * 2], 1):
        write(tmp_path, old)
        assert cut_off(lambda: transaction.write(folders, writes), count, kill)
        with transaction.locked([tmp_path / reader]):
            assert contents(*folders) == wanted


def test_an_edit_made_after_a_kill_is_kept(tmp_path):
    write(tmp_path, {"a": "old"})
    assert cut_off(lambda: transaction.write([tmp_path], {tmp_path / "a": b"new"}), 2, kill)
    write(tmp_path, {"a": "mine"})
    with transaction.locked([tmp_path]):
        assert sorted(contents(tmp_path).values()) == [b"mine", b"new"]


def test_a_reader_waits_for_a_writer(project):
    read = []
    reader = threading.Thread(target=lambda: read.extend(project.selection.load().patches))
    with project.selection.writing():
        reader.start()
        three_patches(project)
    reader.join()
    write(project.root, {"test/test_two.py": "changed since\n"})
    assert [dict(one.test_contents) for one in read] == [
        {},
        {"test/test_two.py": b"assert 2\n"},
        {},
    ]
