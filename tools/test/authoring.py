"""What the tests of export, status, rebase and submit share."""

import os
import subprocess

from support import GIT_VARIABLES, Project, commit, git, numbered, write
from torchpatch.cache import Cache, default_cache
from torchpatch.upstream import ghstack

PENDING = "Upstream-Status: Pending"
PULL = "https://example.invalid/pytorch/pytorch/pull/1"
SENDER = {"GIT_AUTHOR_NAME": "Sender", "GIT_AUTHOR_EMAIL": "sender@example.invalid"}


def three_patches(project: Project):
    """one and three change torch/a.py; two changes torch/b.py and has a test."""
    project.add_patch(
        "one.patch", {"torch/a.py": numbered("a", line3="one = 1")}, f"[a] One\n\nWhy.\n\n{PENDING}"
    )
    project.add_patch(
        "two.patch",
        {"torch/b.py": numbered("b", line10="two = 2")},
        f"[b] Two\n\n# Why\n\n{PENDING}\nTest: test/test_two.py",
    )
    project.add_patch(
        "three.patch",
        {"torch/a.py": numbered("a", line3="one = 1", line15="three = 3")},
        f"[a] Three\n\n{PENDING}",
    )
    write(project.root, {"test/test_two.py": "assert 2\n"})
    write(project.line, {"series": "# First\none.patch\ntwo.patch  # why\n\n# Last\nthree.patch\n"})
    return project


def contents(*folders):
    return {
        str(path.relative_to(folder.parent)): path.read_bytes()
        for folder in folders
        for path in folder.rglob("*")
        if path.is_file()
    }


def saved(project):
    return contents(project.root / "patches", project.root / "test")


def changed(project, before):
    """The names of the patch and test files that differ from `before`."""
    after = saved(project)
    return {
        os.path.basename(name) for name in before | after if before.get(name) != after.get(name)
    }


def replace(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def rebase(project, script):
    """Run `git rebase -i` on the whole series, with a sed script as the editor."""
    env = os.environ | GIT_VARIABLES | {"GIT_SEQUENCE_EDITOR": f"sed -i '{script}'"}
    command = ["git", "rebase", "--quiet", "-i", project.pin]
    subprocess.run(command, cwd=project.tree, env=env, check=True, capture_output=True)


def amend(project, number, files, *options):
    """Change the series' `number`th commit."""
    rebase(project, f"{number}s/pick/edit/")
    write(project.tree, files)
    git(project.tree, "add", "--all")
    git(project.tree, "commit", "--quiet", "--amend", *(options or ["--no-edit"]))
    git(project.tree, "rebase", "--continue")


def release(project, files, message="Next release"):
    """Make upstream's v2.7.0."""
    made = commit(project.upstream, message, {"version.txt": "2.7.0a0\n", **files})
    git(project.upstream, "tag", "v2.7.0")
    return made


def round_trip(project, **variables):
    """The exported files give the checkout's tree back, and a further export writes nothing."""
    tree = git(project.tree, "rev-parse", "HEAD^{tree}")
    project.run("apply", **variables)
    assert git(project.tree, "rev-parse", "HEAD^{tree}") == tree
    assert project.run("export", **variables).stdout == ""
    assert not any(b"Patch-Filename" in data for data in saved(project).values())


def pretend_github(monkeypatch):
    """Take a local repository for the real one, with a ghstack that only names the top commit."""

    def submit(cache, repo, *_):
        if PULL not in git(repo, "log", "-1", "--format=%B"):
            git(repo, "commit", "--amend", "--no-edit", "--trailer", f"Pull-Request: {PULL}")

    monkeypatch.setattr(ghstack, "submit", submit)
    monkeypatch.setattr(ghstack.Remote, "is_local", False)


def share_ghstack(project):
    """Give the project's cache the user's ghstack, so that it is installed only once."""
    ghstack.prepare(cache := Cache(default_cache()))
    cache.close()
    project.cache.mkdir(exist_ok=True)
    (project.cache / "environments").symlink_to(default_cache() / "environments")
