import json
import shutil
import zipfile

import pytest

from authoring import changed, release, replace, round_trip, saved, three_patches
from support import UPSTREAM_FILES, commit, git, numbered, write

THEIRS = {"torch/b.py": numbered("b", line10="theirs = 2")}
RESOLVED = {"torch/b.py": numbered("b", line10="theirs = two = 2")}


def outcomes(result):
    return dict(line.split(maxsplit=1) for line in result.stdout.splitlines())


def resolve(project, files=RESOLVED):
    write(project.tree, files)
    git(project.tree, "add", "--all")


@pytest.fixture
def stopped(project):
    three_patches(project).run("apply")
    project.before, project.head = saved(project), git(project.tree, "rev-parse", "HEAD")
    release(project, THEIRS)
    said = project.run("rebase", ONTO="v2.7.0", status=1).stderr
    assert "two.patch (2 of 3) conflicts" in said and "torch/b.py" in said
    return project


def test_a_clean_move_rewrites_only_what_no_longer_applies(project):
    before = saved(three_patches(project))
    pin = release(project, {"torch/a.py": numbered("a", line9="# two\n# lines", line17="# near")})
    assert outcomes(project.run("rebase", ONTO="2.7.0")) == {
        "one.patch": "unchanged",
        "two.patch": "unchanged",
        "three.patch": "merged and refreshed",
    }
    assert changed(project, before) == {"base.toml", "three.patch"}
    assert (
        (project.line / "base.toml")
        .read_text()
        .startswith(f'version = "2.7.0"\ncommit = "{pin}"\n')
    )
    round_trip(project)


def test_a_conflict_has_markers_and_continues(stopped):
    assert (
        "<<<<<<< HEAD\ntheirs = 2\n=======\ntwo = 2\n>>>>>>> "
        in (stopped.tree / "torch/b.py").read_text()
    )
    assert "CONTINUE=1" in stopped.run("export", status=1).stderr
    assert "still has conflicts" in stopped.run("rebase", CONTINUE=1, status=1).stderr
    git(stopped.tree, "add", "--all")
    assert "markers are left" in stopped.run("rebase", CONTINUE=1, status=1).stderr
    assert changed(stopped, stopped.before) == set()
    resolve(stopped)
    assert outcomes(stopped.run("rebase", CONTINUE=1))["two.patch"] == "conflict resolved"
    assert changed(stopped, stopped.before) == {"base.toml", "two.patch"}
    assert "\n# Why\n" in (stopped.line / "two.patch").read_text()
    round_trip(stopped)

    write(stopped.root, stopped.before)
    stopped.run("apply")
    assert "remembered" in outcomes(stopped.run("rebase", ONTO="v2.7.0"))["two.patch"]
    assert (stopped.tree / "torch/b.py").read_text() == RESOLVED["torch/b.py"]


def test_abort_loses_nothing(stopped):
    write(stopped.tree, {"notes.txt": "mine\n"} | RESOLVED)
    stopped.run("rebase", ABORT=1)
    assert git(stopped.tree, "rev-parse", "HEAD") == stopped.head
    assert git(stopped.tree, "status", "--short") == "?? notes.txt"
    assert "theirs = two" in git(
        stopped.tree, "show", "refs/worktree/torchpatch/aborted:torch/b.py"
    )
    assert changed(stopped, stopped.before) == set()
    assert "under way" in stopped.run("rebase", CONTINUE=1, status=1).stderr


def test_gits_own_abort_and_continue_work_too(stopped):
    git(stopped.tree, "rebase", "--abort")
    commit(stopped.tree, "New", {"new.py": "1\n"})
    assert "make export" in stopped.run("rebase", ONTO="v2.7.0", status=1).stderr
    stopped.run("export")
    stopped.run("rebase", ONTO="v2.7.0", status=1)
    resolve(stopped)
    git(stopped.tree, "-c", "core.editor=true", "rebase", "--continue")
    assert "CONTINUE=1" in stopped.run("export", status=1).stderr
    assert list(outcomes(stopped.run("rebase", CONTINUE=1)))[-1] == "new.patch"
    round_trip(stopped)


def test_a_conflicting_patch_can_be_dropped(stopped):
    write(stopped.tree, {"README.md": "mine\n"})
    assert "your edits to README.md" in stopped.run("rebase", DROP=1, status=1).stderr
    git(stopped.tree, "add", "README.md")
    assert outcomes(stopped.run("rebase", DROP=1))["two.patch"] == "dropped: by request"
    assert changed(stopped, stopped.before) == {"base.toml", "series", "two.patch", "test_two.py"}
    assert git(stopped.tree, "show", "refs/worktree/torchpatch/aborted:README.md") == "mine"


@pytest.mark.parametrize("their_test", [{}, {"test/test_two.py": "assert 'theirs'\n"}])
def test_patches_that_upstream_took_leave_the_series(project, their_test):
    three_patches(project)
    replace(project.line / "three.patch", "Upstream-", "Depends: one.patch\nUpstream-")
    taken = {
        "torch/a.py": numbered("a", line3="one = 1"),
        "torch/b.py": numbered("b", line10="two = 2"),
    }
    release(project, taken | their_test)
    found = outcomes(project.run("rebase", ONTO="v2.7.0"))
    assert found["one.patch"] == found["two.patch"] == "dropped: upstream has it"
    assert (project.line / "series").read_text() == "# First\n\n# Last\nthree.patch\n"
    assert "Depends" not in (project.line / "three.patch").read_text()
    round_trip(project)


def test_a_merged_pull_request_is_recognised_in_a_users_checkout(project):
    url = "https://example.invalid/pytorch/pytorch/pull/7"
    replace(three_patches(project).line / "two.patch", "Pending", f"Submitted [{url}]")
    release(project, THEIRS, f"Two, as reviewed\n\nPull Request resolved: {url}")
    mine = project.folder / "mine"
    git(project.folder, "clone", "--quiet", project.upstream, mine)
    git(mine, "checkout", "--quiet", "-b", "patched", project.pin)
    project.run("apply", PYTORCH_SRC=mine)
    assert "of the series" in project.run("rebase", ONTO="HEAD", PYTORCH_SRC=mine, status=1).stderr
    found = outcomes(project.run("rebase", ONTO="v2.7.0", PYTORCH_SRC=mine))
    assert found["two.patch"] == "dropped: upstream has it"
    assert git(mine, "branch", "--show-current") == "patched"


def test_a_pin_edited_by_hand(project):
    three_patches(project).run("apply")
    pin = release(project, {"torch/b.py": "# new\n" * 9 + THEIRS["torch/b.py"]})
    replace(project.line / "base.toml", project.pin, pin)
    assert "make rebase" in project.run("apply", status=1).stderr
    project.run("rebase", status=1)
    assert (
        "# b 9\n<<<<<<< HEAD\ntheirs = 2\n=======\ntwo = 2\n>>>>>>> "
        in (project.tree / "torch/b.py").read_text()
    )
    resolve(project)
    project.run("rebase", CONTINUE=1)
    round_trip(project)


def test_a_patchs_old_text_is_never_made_up(project):
    pin = release(three_patches(project), THEIRS)
    replace(project.line / "base.toml", project.pin, pin)
    said = project.run("rebase", status=1).stderr
    assert "two.patch" in said and "put the old pin back" in said


def test_a_pick_that_was_lost_is_picked_again(stopped):
    git(stopped.tree, "reset", "--hard")
    assert "two.patch (2 of 3) conflicts" in stopped.run("rebase", CONTINUE=1, status=1).stderr
    git(stopped.tree, "rebase", "--skip")
    assert "two.patch (2 of 3) conflicts" in stopped.run("rebase", CONTINUE=1, status=1).stderr
    assert changed(stopped, stopped.before) == set()


def test_edits_to_the_pin_and_a_patchs_notes_outlast_a_rebase(project):
    replace(three_patches(project).line / "two.patch", "\n---\n", "\n---\nv2: shorter\n\n")
    replace(project.line / "three.patch", "Upstream-", "Prepares: one.patch, x.patch\nUpstream-")
    project.run("apply")
    with (project.line / "base.toml").open("a") as pin:
        pin.write(
            f'python_sha256 = "{"0" * 64}"\n[wheels]\n"old-1-py3-none-any.whl" = "{"0" * 64}"\n'
        )
    release(project, THEIRS | {"torch/a.py": numbered("a", line3="one = 1")})
    project.run("rebase", ONTO="v2.7.0", status=1)
    replace(project.line / "base.toml", "commit =", "# mine\ncommit =")
    resolve(project)
    project.run("rebase", CONTINUE=1)
    pin = (project.line / "base.toml").read_text()
    assert pin.startswith('version = "2.7.0"\n# mine\n') and "0" * 64 not in pin
    assert "\n---\nv2: shorter\n\ndiff --git" in (project.line / "two.patch").read_text()
    assert "Prepares: x.patch\n" in (project.line / "three.patch").read_text()


def test_an_ignored_file_is_not_overwritten(project):
    three_patches(project).run("apply")
    write(project.tree, {"run.log": "mine\n"})
    release(project, {"run.log": "theirs\n", ".gitignore": ""})
    assert "run.log" in project.run("rebase", ONTO="v2.7.0", status=1).stderr
    assert (project.tree / "run.log").read_text() == "mine\n"
    assert "up to date" in project.run("apply").stderr


def test_a_rebase_left_in_the_first_format_goes_on(stopped):
    file = stopped.tree / ".git/torchpatch/rebase.json"
    record = json.loads(file.read_text())
    keys = ("head", "onto", "pin", "extra", "skip", "fork", "known", "notes")
    file.write_text(json.dumps({key: record[key] for key in keys}))
    resolve(stopped)
    assert outcomes(stopped.run("rebase", CONTINUE=1))["two.patch"] == "conflict resolved"


def test_a_teams_patch_that_ours_displaced(project):
    extra = project.folder / "team"
    project.add_patch("own.patch", THEIRS, folder=extra)
    git(project.author, "reset", "--hard", project.pin)
    before = saved(three_patches(project))
    assert "EXTRA/own.patch (4 of 4)" in project.run("rebase", EXTRA=extra, status=1).stderr
    resolve(project)
    project.run("rebase", CONTINUE=1)
    assert "+theirs = two = 2" in (extra / "own.patch").read_text()
    assert changed(project, before) == set()
    assert "nothing to merge" in project.run("rebase", EXTRA=extra).stderr


def test_a_new_line_on_a_wheel_leaves_shared_files_alone(project):
    three_patches(project)
    (project.root / "patches/common").mkdir()
    shutil.move(project.line / "three.patch", project.root / "patches/common")
    replace(project.line / "series", "three.patch", "../common/three.patch")
    before, line = saved(project), project.root / "patches/2.7.0"
    shutil.copytree(project.line, line)
    wheel = project.folder / "torch-2.7.0-cp311-cp311-linux_x86_64.whl"
    files = {name: text for name, text in UPSTREAM_FILES.items() if name.endswith(".py")} | {
        "torch/a.py": numbered("a", line17="# near three"),
        "torch/b.py": numbered("b", line10="two = 2"),
        "torch/version.py": f"git_version = '{'7' * 40}'\n",
        "torch-2.7.0.dist-info/METADATA": "Name: torch\nVersion: 2.7.0\n",
    }
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    project.run("rebase", LINE="2.7.0", ONTO=wheel)
    assert before.items() <= saved(project).items()
    assert (line / "series").read_text() == "# First\none.patch\n\n# Last\nthree.patch\n"
    head = git(project.root / "pytorch/2.7.0", "rev-parse", "HEAD")
    assert wheel.name in (line / "base.toml").read_text()
    shutil.rmtree(project.root / "pytorch")
    project.run("apply", LINE="2.7.0", OFFLINE=1)
    assert git(project.root / "pytorch/2.7.0", "rev-parse", "HEAD") == head


def test_refusals_change_nothing(project):
    three_patches(project).run("apply")
    before = saved(project)
    release(project, THEIRS)
    assert "could not get nowhere" in project.run("rebase", ONTO="nowhere", status=1).stderr
    assert "does not exist" in project.run("rebase", ONTO="no.whl", status=1).stderr
    write(project.tree, {"README.md": "edited\n"})
    assert "uncommitted edits" in project.run("rebase", ONTO="v2.7.0", status=1).stderr
    assert (project.tree / "README.md").read_text() == "edited\n"
    assert changed(project, before) == set()


def test_a_copied_line_moves_to_the_release_of_its_own_name_or_to_another_lines(project):
    pin = release(three_patches(project), {})
    shutil.copytree(project.line, project.root / "patches/2.7.0")
    project.run("rebase", LINE="2.7.0", ONTO="2.7.0")
    (project.root / "patches/2.7.0").rename(project.root / "patches/next")
    project.run("rebase", ONTO="next")
    assert pin in (project.line / "base.toml").read_text()


def test_onto_a_fork_that_has_one_patch_and_conflicts_with_another(project):
    before = saved(three_patches(project))
    fork = commit(project.upstream, "Fork", THEIRS | {"torch/a.py": numbered("a", line3="one = 1")})
    place = {"PYTORCH_SRC": project.upstream}
    assert "two.patch" in project.run("rebase", BASE="HEAD", status=1, **place).stderr
    write(project.upstream, RESOLVED)
    git(project.upstream, "add", "--all")
    found = outcomes(project.run("rebase", CONTINUE=1, **place))
    assert found["one.patch"] == "dropped: upstream has it"
    assert changed(project, before) == {"series", "one.patch", "two.patch"}
    assert git(project.upstream, "rev-parse", "HEAD~2") == fork
    assert "nothing to merge" in project.run("rebase", BASE="HEAD", **place).stderr
