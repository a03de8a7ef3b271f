"""The real ghstack, on its stand-in for GitHub and a local repository."""

import json

import pytest

from authoring import amend, changed, replace, round_trip, saved, share_ghstack, three_patches
from support import commit, git, make_repo, numbered, write


@pytest.fixture
def remote(project):
    """Upstream's main has moved on, and shares no history with the pin, like an archive's."""
    files = {"torch/a.py": numbered("a", line17="# moved on"), "torch/b.py": numbered("b")}
    make_repo(project.folder / "main", files)
    git(project.folder, "clone", "--quiet", "--bare", "main", "remote.git")
    share_ghstack(three_patches(project))
    return project.folder / "remote.git"


def pull_requests(remote):
    return json.loads((remote / "pull-requests.json").read_text())["pull_requests"]


def push(project, files):
    commit(project.folder / "main", "More", files)
    git(project.folder / "main", "push", "--quiet", "../remote.git", "main")


def test_a_second_submit_updates_the_same_pull_requests(project, remote):
    project.run("apply")
    before = saved(project)
    shown = project.run("submit", REMOTE=remote).stdout
    assert "[b] Two" in shown and "test/test_two.py" in shown and "CONFIRM=1" in shown
    assert git(remote, "branch", "--list", "gh/*") == "" and changed(project, before) == set()

    project.run("submit", REMOTE=remote, CONFIRM=1)
    opened = pull_requests(remote)
    assert [one["title"] for one in opened] == ["[a] One", "[b] Two", "[a] Three"]
    assert git(remote, "show", "gh/rehearsal/2/head:test/test_two.py") == "assert 2"
    assert "# moved on" in git(remote, "show", "gh/rehearsal/3/head:torch/a.py")
    sent = git(remote, "log", "--all", "--format=%B") + json.dumps(opened)
    assert "Patch-Filename" not in sent and "Upstream-Status" not in sent
    text = (project.line / "two.patch").read_text()
    assert f"Submitted [{opened[1]['url']}]" in text and f"Pull-Request: {opened[1]['url']}" in text

    amend(project, 2, {"torch/b.py": numbered("b", line10="two = 22")})
    assert "make export" in project.run("submit", REMOTE=remote, CONFIRM=1, status=1).stderr
    project.run("export")
    push(project, {"README.md": "later\n"})
    assert project.run("submit", REMOTE=remote, CONFIRM=1).stdout.count("Updated ") == 3
    assert len(pull_requests(remote)) == 3
    assert "two = 22" in git(remote, "show", "gh/rehearsal/2/head:torch/b.py")
    round_trip(project)


def test_what_is_left_out_unless_named(project, remote):
    extra = project.folder / "team"
    project.add_patch("secret.patch", {"secret.py": "1\n"}, folder=extra)
    replace(project.line / "one.patch", "Pending", "Backport [https://example.invalid/1]")
    replace(project.line / "two.patch", "Pending", "Inappropriate [ours]")
    replace(project.line / "three.patch", "Upstream-", "Depends: one.patch\nUpstream-")
    shown = project.run("submit", REMOTE=remote, EXTRA=extra, CONFIRM=1).stdout
    for line in ("one.patch (Backport)", "two.patch (Inappropriate)", "secret.patch (from EXTRA)"):
        assert f"Left out: {line}" in shown
    assert [one["title"] for one in pull_requests(remote)] == ["[a] Three"]
    assert "secret" not in git(remote, "log", "--all", "--name-only")
    shown = project.run("submit", REMOTE=remote, EXTRA=extra, PATCH="secret").stdout
    assert "secret.patch, from EXTRA: new pull request" in shown


def test_a_conflict_with_main_is_resolved_apart_from_the_patch(project, remote):
    push(
        project,
        {
            "torch/b.py": numbered("b", line10="theirs"),
            "torch/a.py": numbered("a", line3="one = 1"),
        },
    )
    before, clone = saved(project), project.root / "pytorch/submit"
    assert "two.patch conflicts" in project.run("submit", REMOTE=remote, CONFIRM=1, status=1).stderr
    write(clone, {"torch/b.py": numbered("b", line10="both")})
    git(clone, "add", "--all")
    assert "one.patch (upstream has it)" in project.run("submit", REMOTE=remote).stdout
    assert changed(project, before) == set()
    push(project, {"README.md": "later\n"})
    project.run("submit", REMOTE=remote, CONFIRM=1)
    assert "both" in git(remote, "show", "gh/rehearsal/1/head:torch/b.py")
    assert "+two = 2" in (project.line / "two.patch").read_text()


def test_refusals_say_what_to_do(project, remote):
    write(remote, {"pull-requests.json": '{"fork": true}'})
    assert "cannot use a fork" in project.run("submit", REMOTE=remote, CONFIRM=1, status=1).stderr
    assert (
        "REMOTE_BRANCH" in project.run("submit", REMOTE=remote, REMOTE_BRANCH="no", status=1).stderr
    )
    replace(project.line / "three.patch", "Upstream-", "Depends: one.patch\nUpstream-")
    assert "Name both" in project.run("submit", REMOTE=remote, PATCH="three", status=1).stderr
    replace(
        project.line / "two.patch", "Test:", "Pull-Request: https://example.invalid/pull/1\nTest:"
    )
    assert "rehearsal would" in project.run("submit", REMOTE=remote, status=1).stderr
    replace(project.line / "one.patch", "Why.", "Pull Request resolved: https://example.invalid/1")
    assert "marks a merged commit" in project.run("submit", REMOTE=remote, status=1).stderr
    assert git(remote, "branch", "--list", "gh/*") == ""
