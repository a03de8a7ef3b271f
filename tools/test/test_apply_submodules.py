"""A team's patch to a submodule, from git and from an archive."""

import hashlib
import json
import shutil
import tarfile

import pytest

from authoring import release, replace
from support import commit, git, make_repo, numbered, write

GLOO = "third_party/gloo"
DIFF = (
    f"--- a/{GLOO}/gloo.cc\n+++ b/{GLOO}/gloo.cc\n@@ -1,2 +1,2 @@\n-# gloo 1\n+ours\n # gloo 2\n"
    f"--- /dev/null\n+++ b/{GLOO}/new.h\n@@ -0,0 +1 @@\n+new\n"
    "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-PyTorch\n+Ours\n"
)


def from_git(project):
    make_repo(inner := project.folder / "inner", {"deep.h": "deep\n"})
    make_repo(gloo := project.folder / "gloo", {"gloo.cc": numbered("gloo")})
    git(gloo, "submodule", "add", "--quiet", inner, "inner")
    commit(gloo, "Add inner")
    git(project.upstream, "submodule", "add", "--quiet", gloo, GLOO)
    replace(project.line / "base.toml", project.pin, commit(project.upstream, "Add gloo"))


def from_archive(project):
    write(project.folder, {"gloo/gloo.cc": numbered("gloo")})
    (downloads := project.cache / "downloads").mkdir(parents=True)
    text = '[archive]\nsuite = "trixie"\n'
    for name, table in (("upstream", "[archive.source]"), ("gloo", "[[archive.third_party]]")):
        with tarfile.open(file := downloads / f"{name}.tar", "w") as archive:
            archive.add(project.folder / name, name)
        sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
        text += f'{table}\npath = "pool/{file.name}"\nsha256 = "{sha256}"\n'
    pin = f'version = "2.6.0"\ncommit = "{project.pin}"\n{text}into = "{GLOO}"\n'
    write(project.line, {"base.toml": pin})


@pytest.mark.parametrize("source", [from_git, from_archive])
def test_apply_status_and_export(project, source):
    source(project)
    extra, file = project.folder / "team", project.tree / GLOO / "gloo.cc"
    project.add_patch_file("gloo.patch", DIFF, extra)
    project.run("apply", EXTRA=extra)
    assert file.read_text() == numbered("gloo", line1="ours")
    assert git(project.tree, "status", "--porcelain") == ""

    def checkout():
        return json.loads(project.run("status", JSON=1, EXTRA=extra).stdout)["checkout"]

    assert (checkout()["unexported"], project.run("export", EXTRA=extra).stdout) == ([], "")
    file.write_text(mine := numbered("gloo", line1="ours", line20="more"))
    assert checkout()["uncommitted"] == [GLOO]
    assert f"{GLOO}/gloo.cc has uncommitted edits" in project.run("apply", status=1).stderr
    commit(file.parent, "More")
    assert f"{GLOO} has commits of yours" in project.run("apply", status=1).stderr
    git(project.tree, "commit", "--all", "-m", "More")
    project.run("export", EXTRA=extra)
    assert f"+++ b/{GLOO}/gloo.cc\n" in (extra / "more.patch").read_text()
    project.run("apply", EXTRA=extra)
    head = git(project.tree, "rev-parse", "HEAD")

    project.run("apply")
    assert file.read_text() == numbered("gloo") and not file.with_name("new.h").exists()
    assert git(project.tree, "status", "--porcelain") == ""
    shutil.rmtree(project.tree)
    project.run("apply", EXTRA=extra)
    assert (file.read_text(), git(project.tree, "rev-parse", "HEAD")) == (mine, head)


def test_a_submodule_of_a_submodule_and_a_conflict_there(project):
    from_git(project)
    path = f"{GLOO}/inner/deep.h"
    patch = project.add_patch_file(
        "deep.patch", f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-deep\n+1\n"
    )
    project.run("apply")
    assert (project.tree / path).read_text() == "1\n"
    assert git(project.tree, "status", "--porcelain") == ""
    replace(patch, "-deep", "-other")
    assert f"does not apply to {path}:1" in project.run("apply", status=1).stderr


def test_a_rebase_carries_it_to_the_submodules_next_commit(project):
    from_git(project)
    project.add_patch_file("gloo.patch", DIFF)
    project.run("apply")
    commit(project.upstream / GLOO, "Newer", {"gloo.cc": numbered("gloo", line20="newer")})
    git(project.upstream / GLOO, "push", "--quiet", "origin", "HEAD:refs/heads/next")
    release(project, {})
    assert "unchanged" in project.run("rebase", ONTO="v2.7.0").stdout
    wanted = numbered("gloo", line1="ours", line20="newer")
    assert (project.tree / GLOO / "gloo.cc").read_text() == wanted
