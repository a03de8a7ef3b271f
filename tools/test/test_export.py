import shutil

import pytest

from authoring import amend, changed, contents, rebase, replace, round_trip, saved, three_patches
from support import commit, git, numbered, write


@pytest.fixture
def applied(project):
    three_patches(project).run("apply")
    return project


def test_a_new_commit_becomes_a_patch_and_a_test(applied):
    before = saved(applied)
    files = {"torch/__init__.py": numbered("init", line20="x = 1"), "test/test_x.py": "x\n"}
    commit(applied.tree, "[core] Don't do _that\n\nWhy.\n\nTest: test/test_x.py", files)
    for key, value in {"diff.noprefix": "1", "diff.context": "9", "format.pretty": "raw"}.items():
        git(applied.tree, "config", key, value)
    applied.run("export")
    assert changed(applied, before) == {"core-dont-do-that.patch", "series", "test_x.py"}
    assert (applied.line / "core-dont-do-that.patch").read_text() == (
        f"From {'0' * 40} Mon Sep 17 00:00:00 2001\n"
        "From: torchpatch maintainers <maintainers@torchpatch.invalid>\n"
        "Date: Wed, 1 Jan 2020 00:00:00 +0000\n"
        "Subject: [core] Don't do _that\n\nWhy.\n\nTest: test/test_x.py\n---\n"
        "diff --git a/torch/__init__.py b/torch/__init__.py\n"
        "--- a/torch/__init__.py\n+++ b/torch/__init__.py\n@@ -17,4 +17,4 @@\n"
        " # init 17\n # init 18\n # init 19\n-# init 20\n+x = 1\n"
    )
    git(applied.tree, "commit", "--amend", "-m", "[core] Renamed\n\nTest: test/test_x.py")
    assert applied.run("export").stdout.split() == [
        "wrote",
        "patches/2.6.0/core-dont-do-that.patch",
    ]
    round_trip(applied)


def test_an_amend_rewrites_only_its_own_file_although_later_lines_shift(applied):
    before = saved(applied)
    amend(applied, 1, {"torch/a.py": numbered("a", line3="one = 1\nmore = 1")})
    applied.run("export")
    assert changed(applied, before) == {"one.patch"}
    before = saved(applied)
    amend(applied, 2, {"test/test_two.py": "assert 22\n"})
    applied.run("export")
    assert changed(applied, before) == {"test_two.py"}
    round_trip(applied)


def test_a_reorder_moves_one_line(applied):
    before = saved(applied)
    rebase(applied, "2{h;d};3G")
    applied.run("export")
    assert changed(applied, before) == {"series"}
    assert (applied.line / "series").read_text() == (
        "# First\none.patch\nthree.patch\ntwo.patch  # why\n\n# Last\n"
    )
    round_trip(applied)


def test_a_drop_deletes_the_patch_and_its_test_and_keeps_copies(applied):
    before = saved(applied)
    rebase(applied, "2d")
    applied.run("export")
    assert changed(applied, before) == {"series", "two.patch", "test_two.py"}
    kept = applied.tree / ".git/torchpatch/deleted/two.patch"
    assert kept.read_bytes() == before["patches/2.6.0/two.patch"]
    round_trip(applied)


def test_a_split_keeps_the_name_for_the_part_with_the_subject(applied):
    message = git(applied.tree, "log", "-1", "--format=%B")
    git(applied.tree, "reset", "--hard", "HEAD^")
    commit(applied.tree, message.replace("Three", "Prepare"), {"torch/new.py": "1\n"})
    commit(applied.tree, message, {"torch/new.py": "2\n"})
    applied.run("export")
    assert (
        (applied.line / "series")
        .read_text()
        .endswith("why\na-prepare.patch\n\n# Last\nthree.patch\n")
    )
    round_trip(applied)


def test_awkward_contents_and_messages_survive(applied):
    files = {"x.bin": bytes(range(256)), "crlf.txt": "a\r\nb", "empty": "", "é f.py": "1\n"}
    write(applied.tree, files | {"README.md": None})
    (applied.tree / "link").symlink_to("x.bin")
    (applied.tree / "torch/b.py").chmod(0o755)
    git(applied.tree, "add", "--all")
    message = "[ü] Añadir\n\nFrom: nobody\n---\ndiff -u a b\n\nUpstream-Status: Pending"
    git(applied.tree, "commit", "-m", message, "--author", "Team, É. <team@example.invalid>")
    author = git(applied.tree, "log", "-1", "--format=%an %ae %ad %s")
    applied.run("export")
    round_trip(applied)
    assert git(applied.tree, "log", "-1", "--format=%an %ae %ad %s") == author
    assert "Upstream-Status: Pending" in git(applied.tree, "log", "-1", "--format=%b")


def test_users_own_formats_stay_until_their_commit_changes(project):
    diff = "--- README.md\n+++ README.md\n@@ -1 +1 @@\n-PyTorch\n+Ours\n"
    write(project.line, {"plain.diff": diff, "series": "plain.diff -p0 # old\n"})
    for name in "ab":
        commit(project.author, name, {f"torch/{name}.py": numbered(name, line1="x")})
    project.add_patch_file(
        "both.mbox", git(project.author, "format-patch", "-2", "--stdout") + "\n"
    )
    project.run("apply")
    before = saved(project)
    git(project.tree, "rebase", "--force-rebase", project.pin)
    project.run("export")
    assert changed(project, before) == set()
    amend(project, 1, {"README.md": "Mine\n"})
    amend(project, 3, {"torch/b.py": numbered("b", line1="y")})
    project.run("export")
    assert (project.line / "series").read_text() == "plain.diff # old\nboth.mbox\n"
    round_trip(project)


def test_a_tree_that_was_never_applied_is_refused(project):
    three_patches(project)
    assert "never applied" in project.run("export", status=1).stderr
    assert "never applied" in project.run("export", status=1, PYTORCH_SRC=project.author).stderr
    assert not project.tree.exists()


def test_accidents_delete_nothing(applied):
    before, head = saved(applied), git(applied.tree, "rev-parse", "HEAD")
    for command, reason in [
        (["reset", "--hard", applied.pin], "none of the series' commits"),
        (["reset", "HEAD^"], "middle of a split"),
        (["commit", "--allow-empty", "--fixup", "HEAD"], "--autosquash"),
        (["checkout", "HEAD^"], "left the patched branch"),
    ]:
        git(applied.tree, "reset", "--hard", head)
        git(applied.tree, *command)
        assert reason in applied.run("export", status=1).stderr
    git(applied.tree, "checkout", "-")
    git(applied.tree, "checkout", "-b", "side", "HEAD~2")
    commit(applied.tree, "Try", {"new.py": "1\n"})
    assert "left the patched branch" in applied.run("export", status=1).stderr
    git(applied.tree, "checkout", "-")
    rebase(applied, "1s/pick/edit/")
    assert "middle of `git rebase`" in applied.run("export", status=1, FORCE=1).stderr
    assert changed(applied, before) == set()


def test_uncommitted_edits_are_named(applied):
    write(applied.tree, {"README.md": "edited\n"})
    result = applied.run("export")
    assert "uncommitted edits are not exported: README.md" in result.stderr
    assert result.stdout == ""


def test_a_needed_patch_cannot_be_dropped_or_moved_after_its_dependent(project):
    three_patches(project)
    replace(project.line / "three.patch", "Upstream-", "Depends: two.patch\nUpstream-")
    project.run("apply")
    before = saved(project)
    rebase(project, "2{h;d};3G")
    assert "comes after it" in project.run("export", status=1).stderr
    rebase(project, "3d")
    assert "three.patch depends on two.patch" in project.run("export", status=1).stderr
    assert changed(project, before) == set()


def test_skipped_and_newer_patch_files_are_left_alone(project):
    three_patches(project).run("apply", SKIP="two")
    project.add_patch("pulled.patch", {"README.md": "pulled\n"})
    replace(project.line / "three.patch", "three = 3", "three = 33")
    before = saved(project)
    amend(project, 1, {"torch/a.py": numbered("a", line3="one = 11")})
    for _ in range(2):
        assert "newer than their commits: three.patch" in project.run("export").stderr
        assert changed(project, before) == {"one.patch"}
    project.run("apply")
    assert (project.tree / "torch/a.py").read_text() == numbered(
        "a", line3="one = 11", line15="three = 33"
    )


def test_a_patch_changed_on_both_sides_needs_force(applied):
    replace(applied.line / "two.patch", "two = 2", "two = 'file'")
    amend(applied, 2, {"torch/b.py": numbered("b", line10="two = 'commit'")})
    replace(applied.line / "three.patch", "three = 3", "three = 'newer'")
    assert "FORCE=1" in applied.run("export", status=1).stderr
    assert "'file'" in (applied.line / "two.patch").read_text()
    applied.run("export", FORCE=1)
    assert "'commit'" in (applied.line / "two.patch").read_text()
    assert "'file'" in (applied.tree / ".git/torchpatch/replaced/two.patch").read_text()
    assert "'newer'" in (applied.line / "three.patch").read_text()


def test_a_dropped_patch_leaves_the_trailers_that_prepare_it(project):
    replace(
        three_patches(project).line / "one.patch", "Upstream-", "Prepares: two.patch\nUpstream-"
    )
    project.run("apply")
    rebase(project, "2d")
    project.run("export")
    assert project.run("export").stdout == ""
    assert "two.patch" not in (project.line / "one.patch").read_text()
    round_trip(project)


def test_a_subject_that_two_patches_have_ties_no_commit_to_either(project):
    for name in "ab":
        project.add_patch(f"{name}.patch", {f"{name}.py": f"{name} = 1\n"}, "Fix")
    project.run("apply")
    git(project.tree, "reset", "--hard", project.pin)
    for name in "ba":
        commit(project.tree, "Fix", {f"{name}.py": f"{name} = 1\n"})
    before = saved(project)
    project.run("export")
    assert changed(project, before) == {"series"}
    assert (project.line / "series").read_text() == "b.patch\na.patch\n"


def test_any_name_stays_text_in_the_series(project):
    extra, names = project.folder / "team", ["#1.patch", "fix #2 -R | x.patch"]
    for name in names:
        project.add_patch(name, {name[:2]: "1\n"}, "Fix", folder=extra)
    (extra / "series").unlink()
    project.run("apply", EXTRA=extra)
    commit(project.tree, "A first", {"new.py": "1\n"})
    project.run("export", EXTRA=extra)
    assert (extra / "series").read_text() == "\\#1.patch\nfix \\#2 \\-R | x.patch\na-first.patch\n"
    round_trip(project, EXTRA=extra)


def test_a_trailer_cannot_write_outside_the_patch_folders(applied):
    commit(applied.tree, "Out\n\nPatch-Filename: ../../out.patch", {"x": "x\n"})
    assert "cannot name a new patch file" in applied.run("export", status=1).stderr
    assert not (applied.root / "out.patch").exists()


def test_each_commit_goes_back_to_its_folder(project):
    extra = project.folder / "team"
    three_patches(project).add_patch("own.patch", {"README.md": "own\n"}, folder=extra)
    (extra / "series").unlink()
    project.run("apply", EXTRA=extra)
    before = saved(project)
    amend(project, 4, {"README.md": "own, amended\n"})
    commit(
        project.tree, "Add secret\n\nTest: test/test_s.py", {"s.py": "1\n", "test/test_s.py": "1\n"}
    )
    assert "Set EXTRA" in project.run("export", status=1).stderr
    project.run("export", EXTRA=extra)
    assert changed(project, before) == set()
    assert (extra / "series").read_text() == "own.patch\nadd-secret.patch\n"
    assert (extra / "test/test_s.py").exists()
    theirs = contents(extra)
    commit(project.tree, "Public", {"p.py": "1\n"})
    project.run("export", EXTRA=extra, TO_LINE=1)
    assert changed(project, before) == {"public.patch", "series"}
    commit(project.tree, "Needs the secret\n\nPatch-Filename: needy.patch", {"s.py": "2\n"})
    assert "EXTRA is applied last" in project.run("export", status=1, EXTRA=extra).stderr
    git(project.tree, "reset", "--hard", "HEAD^")
    assert contents(extra) == theirs
    round_trip(project, EXTRA=extra)


@pytest.fixture
def shared(project):
    """Line 2.7.0 lists two.patch too, and its own patch follows on from it."""
    three_patches(project)
    (project.root / "patches/common").mkdir()
    shutil.move(project.line / "two.patch", project.root / "patches/common")
    replace(project.line / "series", "two.patch", "../common/two.patch")
    other = project.root / "patches/2.7.0"
    write(
        other,
        {"base.toml": (project.line / "base.toml").read_text(), "series": "../common/two.patch\n"},
    )
    later = {"torch/b.py": numbered("b", line10="two = 2", line11="later")}
    project.add_patch("later.patch", later, folder=other)
    project.run("apply")
    return project


def test_editing_a_shared_patch_checks_the_other_lines(shared):
    amend(shared, 2, {"torch/b.py": numbered("b", line1="harmless", line10="two = 2")})
    said = shared.run("export").stderr
    assert "two.patch is shared with line 2.7.0" in said and "Line 2.7.0 still applies" in said
    amend(shared, 2, {"torch/b.py": numbered("b", line10="two = 22")})
    assert "line 2.7.0: later.patch" in shared.run("export", status=1).stderr


def test_unsharing_or_dropping_leaves_the_shared_files(shared):
    before = saved(shared)
    amend(shared, 2, {"torch/b.py": numbered("b", line10="two = 22")})
    shared.run("export", UNSHARE=1)
    assert "\ntwo.patch  # why\n" in (shared.line / "series").read_text()
    rebase(shared, "2d")
    shared.run("export")
    assert changed(shared, before) == {"series"}


def test_unsharing_a_file_of_this_line_gives_the_other_line_the_old_one(applied):
    other, old = applied.root / "patches/2.7.0", (applied.line / "two.patch").read_bytes()
    pin = (applied.line / "base.toml").read_text()
    write(other, {"base.toml": pin, "series": "../2.6.0/two.patch # kept\n"})
    amend(applied, 2, {"torch/b.py": numbered("b", line10="two = 22")})
    applied.run("export", UNSHARE=1)
    assert (other / "series").read_text() == "two.patch # kept\n"
    assert (other / "two.patch").read_bytes() == old
    assert "two = 22" in (applied.line / "two.patch").read_text()


def test_a_patch_that_left_the_series_does_not_come_back(applied):
    (applied.line / "two.patch").unlink()
    replace(applied.line / "series", "two.patch  # why\n", "")
    before = saved(applied)
    commit(applied.tree, "New", {"new.py": "1\n"})
    applied.run("export")
    assert changed(applied, before) == {"new.patch", "series"}
    applied.run("apply")
    assert (applied.tree / "new.py").exists() and not (applied.tree / "test/test_two.py").exists()


def test_a_squash_keeps_the_first_name(applied):
    rebase(applied, "2{h;d};3{s/pick/fixup/;G}")
    applied.run("export")
    assert (
        applied.line / "series"
    ).read_text() == "# First\none.patch\ntwo.patch  # why\n\n# Last\n"
    round_trip(applied)
