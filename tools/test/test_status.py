import json
import zipfile

from authoring import amend, rebase, saved, three_patches
from support import commit, numbered, write
from torchpatch.wheels.manifest import MANIFEST, LeftOut, Manifest, PatchRecord


def status(project, **variables):
    return json.loads(project.run("status", JSON=1, **variables).stdout)


def test_before_an_apply_it_lists_the_patches_and_makes_no_checkout(project):
    three_patches(project)
    shown = project.run("status", SKIP="two").stdout
    assert project.pin in shown and "not applied yet" in shown
    assert ["two.patch", "skipped", "Pending"] in map(str.split, shown.splitlines())
    assert not project.tree.exists()


def test_it_shows_what_is_not_exported(project):
    three_patches(project).run("apply")
    assert "Every commit is exported" in project.run("status").stdout
    before = saved(project)
    amend(project, 1, {"torch/a.py": numbered("a", line3="one = 11")})
    rebase(project, "2d")
    commit(project.tree, "New", {"new.py": "1\n"})
    write(project.tree, {"README.md": "edited\n"})
    found = status(project)
    assert [one["state"] for one in found["patches"]] == ["amended", "dropped", "applied"]
    assert [(one["change"], one["patch"]) for one in found["checkout"]["unexported"]] == [
        ("amended", "one.patch"),
        ("added", "new.patch"),
        ("dropped", "two.patch"),
    ]
    assert found["checkout"]["uncommitted"] == ["README.md"]
    assert "Not exported" in project.run("status").stdout
    assert saved(project) == before
    project.run("export")
    assert status(project)["checkout"]["unexported"] == []


def test_an_unfinished_rebase_is_reported_and_is_no_error(project):
    three_patches(project).run("apply")
    rebase(project, "1s/pick/edit/")
    assert "git rebase" in status(project)["checkout"]["problem"]


def test_a_wheel_and_an_environment_show_their_manifest(project):
    manifest = Manifest(
        version="2.6.0+torchpatch.wheel.s0",
        base={"version": "2.6.0", "commit": project.pin},
        source="wheel",
        synthetic_base=True,
        profile="wheel",
        series_hash="0" * 64,
        patches=(PatchRecord("own.patch", "1" * 64, "Own", None, True),),
        left_out=(LeftOut("cpp.patch", "needs a compiler"),),
    )
    wheel = project.folder / "torch-2.6.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(MANIFEST, manifest.to_json())
        archive.writestr("torch-2.6.0.dist-info/RECORD", "")
    write(project.folder / "env/lib/python3.11/site-packages", {MANIFEST: manifest.to_json()})
    shown = project.run("status", WHEEL=wheel).stdout
    assert "own.patch (EXTRA)" in shown and "needs a compiler" in shown
    assert "without its history" in shown
    assert project.run("status", project.folder / "env").stdout == shown
    assert status(project, WHEEL=wheel)["version"] == manifest.version
    assert (
        "no PyTorch that torchpatch made"
        in project.run("status", project.cache.parent, status=1).stderr
    )
