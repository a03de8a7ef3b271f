"""The real ghstack, on its stand-in for GitHub and a local repository."""

import json
import os

import pytest

from authoring import (
    PULL,
    SENDER,
    amend,
    changed,
    pretend_github,
    replace,
    saved,
    share_ghstack,
    three_patches,
)
from support import commit, git, make_repo, numbered, write
from torchpatch.series import trailers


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


def test_a_second_rehearsal_updates_the_same_pull_requests(project, remote):
    replace(project.line / "series", "\n# Last\n", "")
    replace(project.line / "two.patch", "Test:", "Needs-Build: yes\nTest:")
    project.run("apply")
    before = saved(project)
    sending = {"TOPIC": "first", "REMOTE": remote}
    shown = project.run("submit", **sending).stdout
    assert "[b] Two" in shown and "test/test_two.py" in shown and "CONFIRM=1" in shown
    assert git(remote, "branch", "--list", "gh/*") == ""

    sending |= {"CONFIRM": 1, "GIT_AUTHOR_NAME": "Sender", "GIT_AUTHOR_EMAIL": "s@example.invalid"}
    project.run("submit", **sending)
    opened = pull_requests(remote)
    assert [one["title"] for one in opened] == ["[a] One", "[b] Two", "[a] Three"]
    assert git(remote, "show", "gh/rehearsal/2/head:test/test_two.py") == "assert 2"
    assert "# moved on" in git(remote, "show", "gh/rehearsal/3/head:torch/a.py")
    sent = git(remote, "log", "--all", "--format=%B") + json.dumps(opened)
    assert not [key for key in trailers.OURS if f"{key}:" in sent]
    assert git(remote, "log", "-1", "--format=%an %cn", "gh/rehearsal/2/orig") == "Sender Sender"
    assert changed(project, before) == set()

    amend(project, 2, {"torch/b.py": numbered("b", line10="two = 22")})
    assert "make export" in project.run("submit", status=1, **sending).stderr
    project.run("export")
    push(project, {"README.md": "later\n"})
    assert project.run("submit", **sending).stdout.count("Updated ") == 3
    assert len(pull_requests(remote)) == 3
    assert "two = 22" in git(remote, "show", "gh/rehearsal/2/head:torch/b.py")


def test_a_real_submit_needs_a_sender_and_is_noted_in_the_patch(project, remote, monkeypatch):
    pretend_github(monkeypatch)
    project.run("apply")
    sending = {"PATCH": "two", "REMOTE": remote, "CONFIRM": 1}
    nobody = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": 1}
    assert "user.name" in project.run("submit", status=1, **sending, **nobody).stderr
    project.run("submit", **sending, **SENDER)
    text = (project.line / "two.patch").read_text()
    assert f"Submitted [{PULL}]" in text and f"Pull-Request: {PULL}" in text
    assert PULL in git(project.tree, "log", "--format=%B")
    assert f"Updated {PULL}" in project.run("submit", **sending, **SENDER).stdout


def test_a_topic_comes_from_the_newest_line_with_what_it_needs(project, remote):
    newer = project.root / "patches/2.10.0"
    pin = (project.line / "base.toml").read_text().replace('"2.6.0"', '"2.10.0"')
    listed = "# Helpers\n../2.6.0/one.patch\n\n# Last\n../2.6.0/two.patch\n../2.6.0/three.patch\n"
    write(newer, {"base.toml": pin, "series": listed})
    replace(project.line / "three.patch", "Upstream-", "Depends: one.patch two.patch\nUpstream-")
    replace(project.line / "two.patch", "Pending", "Backport [https://example.invalid/1]")
    shown = project.run("submit").stdout
    assert (
        "Last (line 2.10.0): 2 patches\n  one.patch\n  three.patch\n"
        "  left out: two.patch (Backport)\n"
    ) in shown and "First (line 2.6.0): 1 patch\n" in shown
    assert "TOPIC" in project.run("submit", CONFIRM=1, status=1).stderr
    assert "several topics" in project.run("submit", TOPIC="st", status=1).stderr
    shown = project.run("submit", TOPIC="Last", REMOTE=remote).stdout
    assert "from line 2.10.0" in shown and "2. [a] Three" in shown
    project.add_patch(
        "secret.patch", {"secret.py": "1\n"}, folder=(extra := project.folder / "team")
    )
    assert "secret" not in project.run("submit", TOPIC="First", REMOTE=remote, EXTRA=extra).stdout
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
    assert (
        "two.patch conflicts"
        in project.run("submit", TOPIC="First", REMOTE=remote, CONFIRM=1, status=1).stderr
    )
    write(clone, {"torch/b.py": numbered("b", line10="both")})
    git(clone, "add", "--all")
    assert (
        "one.patch (upstream has it)" in project.run("submit", TOPIC="First", REMOTE=remote).stdout
    )
    assert changed(project, before) == set()
    push(project, {"README.md": "later\n"})
    project.run("submit", TOPIC="First", REMOTE=remote, CONFIRM=1)
    assert "both" in git(remote, "show", "gh/rehearsal/1/head:torch/b.py")
    assert "+two = 2" in (project.line / "two.patch").read_text()


def test_refusals_say_what_to_do(project, remote):
    def refusal(**variables):
        return project.run("submit", REMOTE=remote, status=1, **variables).stderr

    write(remote, {"pull-requests.json": '{"fork": true}'})
    assert "cannot use a fork" in refusal(PATCH="one", CONFIRM=1)
    assert "REMOTE_BRANCH" in refusal(PATCH="one", REMOTE_BRANCH="no")
    replace(project.line / "three.patch", "Upstream-", "Depends: one.patch\nUpstream-")
    assert "Name both" in refusal(PATCH="three")
    replace(project.line / "one.patch", "Why.", "Pull Request resolved: https://example.invalid/1")
    assert "marks a merged commit" in refusal(TOPIC="First")
    assert git(remote, "branch", "--list", "gh/*") == ""
