"""What apply does to a checkout, and what it refuses to."""

import os
import subprocess

import pytest

from support import Project, commit, git, numbered, write
from torchpatch.project import PACKAGE


@pytest.fixture
def two(project):
    project.add_patch("a.patch", {"torch/a.py": numbered("a", line5="A = 1")})
    project.add_patch(
        "b.patch", {"torch/b.py": numbered("b", line5="B = 1"), "torch/new.py": "N\n"}
    )
    return project


def head(repo):
    return git(repo, "rev-parse", "HEAD")


def mtimes(repo):
    paths = (path for path in repo.rglob("*") if ".git" not in path.parts and path.is_file())
    return {str(path.relative_to(repo)): path.stat().st_mtime_ns for path in paths}


def edit(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))


def test_one_commit_a_patch_and_a_clean_tree(two):
    two.run("apply")
    assert git(two.tree, "log", "--format=%s", f"{two.pin}..").splitlines() == [
        "[test] b",
        "[test] a",
    ]
    assert git(two.tree, "rev-parse", "HEAD^{tree}") == git(two.author, "rev-parse", "HEAD^{tree}")
    assert git(two.tree, "status", "--porcelain") == ""


def test_second_run_changes_nothing(two):
    two.run("apply")
    before = head(two.tree), mtimes(two.tree)
    assert "up to date" in two.run("apply").stderr
    assert (head(two.tree), mtimes(two.tree)) == before


def test_changed_patch_touches_only_its_files(two):
    two.run("apply")
    before = mtimes(two.tree)
    edit(two.line / "a.patch", b"+A = 1", b"+A = 2")
    two.run("apply")
    assert [name for name, time in mtimes(two.tree).items() if before[name] != time] == [
        "torch/a.py"
    ]


def test_removed_patch_is_undone_and_its_file_is_reported(two):
    two.run("apply")
    write(two.line, {"series": "a.patch\n"})
    assert "b.patch is not listed" in two.run("apply").stderr
    assert not (two.tree / "torch/new.py").exists()
    assert (two.tree / "torch/b.py").read_text() == numbered("b")


def test_commit_ids_do_not_depend_on_the_users_git(two, tmp_path):
    two.run("apply")
    other = tmp_path / "my checkout"
    write(
        tmp_path,
        {
            "hooks/reference-transaction": "#!/bin/sh\nexit 1\n",
            "home/.gitconfig": "[core]\nautocrlf=true\n"
            "[apply]\nwhitespace=error\n[user]\nuseConfigOnly=true\n",
        },
    )
    (tmp_path / "hooks/reference-transaction").chmod(0o755)
    git(tmp_path, "clone", "--quiet", "-c", "core.autocrlf=true", two.upstream, other)
    odd = {
        "core.hooksPath": tmp_path / "hooks",
        "i18n.commitEncoding": "latin1",
        "commit.gpgSign": "true",
        "diff.noprefix": "true",
        "core.splitIndex": "true",
        "apply.whitespace": "fix",
    }
    for key, value in odd.items():
        git(other, "config", key, value)
    two.run(
        "apply",
        other,
        HOME=tmp_path / "home",
        TZ="Asia/Tokyo",
        GIT_DIR=two.upstream / ".git",
        GIT_AUTHOR_NAME="other",
        GIT_COMMITTER_DATE="2011-01-01T00:00:00Z",
    )
    assert head(other) == head(two.tree)
    assert head(two.upstream) == two.pin


def test_linked_worktrees_are_patched_apart(two, tmp_path):
    linked = tmp_path / "linked tree"
    git(two.upstream, "worktree", "add", "--quiet", "--detach", linked)
    two.run("apply", linked)
    two.run("apply", two.upstream, SKIP="b")
    assert "up to date" in two.run("apply", linked).stderr
    assert (linked / "torch/new.py").exists() and not (two.upstream / "torch/new.py").exists()
    assert git(linked, "status", "--porcelain") == ""


def test_conflict_names_patch_file_and_line_and_changes_nothing(two):
    two.run("apply")
    before = head(two.tree), mtimes(two.tree)
    edit(two.line / "a.patch", b"+A = 1", b"+A = 2")
    edit(two.line / "b.patch", b"-# b 5", b"-# other")
    error = two.run("apply", status=1).stderr
    assert "error: b.patch (2 of 2) does not apply to torch/b.py:2" in error
    assert "make rebase" in error
    assert (head(two.tree), mtimes(two.tree)) == before


def test_patch_that_upstream_has_is_said_to_be_there(two):
    two.add_patch_file("again.patch", (two.line / "a.patch").read_bytes())
    assert "already there" in two.run("apply", status=1).stderr


@pytest.mark.parametrize(
    ("files", "stage", "reason"),
    [
        ({"torch/b.py": "mine\n"}, False, "torch/b.py has uncommitted edits"),
        ({"torch/b.py": "mine\n"}, True, "torch/b.py has staged changes"),
        ({"torch/b.py": None}, False, "torch/b.py was deleted"),
        ({"torch/new.py": "mine\n"}, False, "torch/new.py is an untracked file"),
        ({"torch/new.py/mine": "mine\n"}, False, "torch/new.py is a folder"),
        ({"out/run.log": "mine\n"}, False, "out/run.log is an untracked file"),
        ({"out": "mine\n"}, False, "out is in the way"),
    ],
)
def test_work_in_the_way_stops_it(two, files, stage, reason):
    two.add_patch_file("log.patch", "--- /dev/null\n+++ b/out/run.log\n@@ -0,0 +1 @@\n+ours\n")
    write(two.upstream, files)
    if stage:
        git(two.upstream, "add", "--all")
    before = mtimes(two.upstream)
    assert reason in two.run("apply", two.upstream, status=1).stderr
    assert (head(two.upstream), mtimes(two.upstream)) == (two.pin, before)


def test_work_elsewhere_is_carried_along(two):
    write(two.upstream, {"README.md": "staged\n"})
    git(two.upstream, "add", "README.md")
    write(two.upstream, {"README.md": "edited\n", "notes.txt": "mine\n"})
    two.run("apply", two.upstream)
    assert git(two.upstream, "status", "--porcelain").splitlines() == [
        "MM README.md",
        "?? notes.txt",
    ]
    assert git(two.upstream, "show", ":README.md") == "staged"


def test_commits_of_the_user_are_never_left(two):
    two.run("apply")
    mine = commit(two.tree, "Mine", {"README.md": "mine\n"})
    assert "commits of yours" in two.run("apply").stderr
    edit(two.line / "a.patch", b"+A = 1", b"+A = 2")
    assert "make export" in two.run("apply", status=1).stderr
    assert head(two.tree) == mine


def test_reworded_commit_is_the_users(two):
    two.run("apply")
    git(two.tree, "commit", "--quiet", "--amend", "-m", "Better words")
    assert "make export" in two.run("apply", status=1).stderr
    assert git(two.tree, "log", "-1", "--format=%s") == "Better words"


def test_reset_to_the_base_is_applied_again(two):
    two.run("apply")
    applied = head(two.tree)
    git(two.tree, "reset", "--quiet", "--hard", two.pin)
    two.run("apply")
    assert head(two.tree) == applied


def test_unfinished_git_command_stops_it(two):
    (two.upstream / ".git/rebase-merge").mkdir()
    assert "git rebase --abort" in two.run("apply", two.upstream, status=1).stderr


def test_someone_elses_index_lock_is_respected(two):
    write(two.upstream, {".git/index.lock": ""})
    assert "index.lock" in two.run("apply", two.upstream, status=1).stderr
    assert head(two.upstream) == two.pin and (two.upstream / ".git/index.lock").exists()


def test_wrong_base(two, tmp_path):
    later = commit(two.upstream, "Later", {"README.md": "later\n"})
    error = two.run("apply", two.upstream, status=1).stderr
    assert "wrong base" in error and f"BASE={later[:12]}" in error
    stranger = Project(tmp_path / "stranger", {"x": "x\n"})
    assert two.pin in two.run("apply", stranger.upstream, status=1).stderr


def test_folder_inside_another_repository_is_refused(two):
    assert (
        "not the root of a git checkout"
        in two.run("apply", two.upstream / "torch", status=1).stderr
    )


def test_fork_above_the_pin(two):
    fork = commit(two.upstream, "Fork", {"README.md": "fork\n"})
    two.run("apply", two.upstream, BASE="main")
    assert git(two.upstream, "rev-parse", "HEAD~2") == fork
    assert "up to date" in two.run("apply", two.upstream, BASE="main").stderr
    assert f"BASE={fork[:12]}" in two.run("apply", two.upstream, status=1).stderr
    assert git(two.upstream, "rev-parse", "HEAD~2") == fork


def test_fork_must_descend_from_the_pin(two):
    unrelated = git(two.upstream, "commit-tree", "HEAD^{tree}", "-m", "Unrelated")
    assert "does not descend" in two.run("apply", two.upstream, BASE=unrelated, status=1).stderr


# Stops the process at the nth operation that changes the disk or starts git.
FAULT = """
import errno, os, sys
left = {count}
def hook(event, arguments):
    global left
    if {condition}:
        left -= 1
        if left == 0:
            {action}
from torchpatch.tree import apply
move = apply.move
apply.move = lambda *a, **k: (sys.addaudithook(hook), move(*a, **k))[1]
"""
STEP = (
    "event in ('os.rename', 'os.link', 'os.remove')"
    " or event == 'subprocess.Popen' and 'update' in str(arguments[1])"
)


def test_kill_at_any_moment_is_finished_by_the_next_run(two, tmp_path):
    two.add_patch("gone.patch", {"README.md": None, "README.md/inside": "now a folder\n"})
    two.run("apply")
    for count in range(1, 100):
        tree = tmp_path / f"tree{count}"
        git(tmp_path, "clone", "--quiet", "--template=", two.upstream, tree)
        write(tree, {"mine": "mine\n"})
        child = two.start(
            "apply", tree, prelude=FAULT.format(count=count, condition=STEP, action="os._exit(9)")
        )
        child.communicate()
        two.run("apply", tree)
        assert head(tree) == head(two.tree)
        assert git(tree, "status", "--porcelain") == "?? mine"
        if child.returncode == 0:
            break
    assert 8 < count < 99


def test_full_disk_changes_nothing(two):
    before = mtimes(two.upstream)
    prelude = FAULT.format(
        count=3,
        condition="event == 'open' and 'staging' in str(arguments[0])"
        " and arguments[2] & os.O_CREAT",
        action="raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))",
    )
    child = two.start("apply", two.upstream, prelude=prelude)
    printed = child.communicate()[0]
    assert (
        child.returncode == 1 and "error: No space left" in printed and "Traceback" not in printed
    )
    assert (head(two.upstream), mtimes(two.upstream)) == (two.pin, before)


def test_runs_at_once(two):
    children = [two.start("apply") for _ in range(3)]
    printed = [child.communicate()[0] for child in children]
    assert [child.returncode for child in children] == [0, 0, 0], printed
    assert sum("Applied 2 patches" in text for text in printed) == 1
    assert git(two.tree, "status", "--porcelain") == ""


def test_script_works_from_any_folder(two, tmp_path):
    script = PACKAGE.parents[1] / "scripts/apply.sh"
    command = [script, "--series", os.path.relpath(two.line, tmp_path), "upstream"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert (two.upstream / "torch/new.py").exists()


def test_checkout_in_format_1_opens(two):
    two.run("apply")
    state = (
        f'{{"format": 1, "base": "{two.pin}", "head": "{head(two.tree)}",'
        ' "links": [], "moving_from": null}'
    )
    write(two.tree, {".git/torchpatch/state.json": state})
    two.run("apply", SKIP="b.patch")
    assert not (two.tree / "torch/new.py").exists()
