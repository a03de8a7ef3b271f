"""Where the source comes from: a local mirror, or an archive behind a mirror that is a folder."""

import hashlib
import io
import shutil
import tarfile

import pytest

from support import Project, commit, git, make_repo, write
from torchpatch import process
from torchpatch.build import recipe
from torchpatch.build.submodules import snapshot
from torchpatch.errors import Failure
from torchpatch.git import require_recent_git
from torchpatch.source import debian
from torchpatch.source.checkout import check_out_submodule
from torchpatch.tree.apply import apply
from torchpatch.tree.mirror import sync


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder = tmp_path / "mirror"
    monkeypatch.setattr(debian, "mirrors", lambda given: [folder.as_uri()])
    return folder


def pin_archive(project, data):
    pin = f'version = "2.6.0"\ncommit = "{"1" * 40}"\n[archive]\nsuite = "trixie"\n'
    pin += f'[archive.source]\npath = "pool/p.orig.tar.xz"\nsha256 = "{sha256(data)}"\n'
    write(project.line, {"base.toml": pin})


SOURCE = tarball({"p/torch/a.py": b"a\r\n", "p/.gitattributes": b"* text\n"})


def third_party(project, name, data, more=""):
    with (project.line / "base.toml").open("a") as pin:
        pin.write(
            f'[[archive.third_party]]\npath = "pool/{name}"\nsha256 = "{sha256(data)}"\n{more}'
        )


@pytest.mark.parametrize(("profile", "wanted"), [("dev", {"all"}), ("release", {"all", "some"})])
def test_a_profile_lays_out_only_its_own_third_parties(project, mirror, profile, wanted):
    write(mirror, {"pool/p.orig.tar.xz": SOURCE})
    pin_archive(project, SOURCE)
    third_party(project, "p.orig.tar.xz", SOURCE, 'into = "all"\n')
    third_party(project, "p.orig.tar.xz", SOURCE, 'into = "some"\nprofile = "release"\n')
    applied = apply(project.selection, project.source)
    entries = recipe.contents(applied, applied.head, profile, {}).entries
    assert {name.removesuffix("/torch/a.py") for name in entries if "/torch/" in name} == wanted


def test_a_patch_to_a_third_party_reaches_the_build_until_it_is_dropped(project, mirror, tmp_path):
    def built():
        applied = apply(project.selection, project.source)
        tree = snapshot(project.tree, {})
        sync(recipe.contents(applied, tree, "dev", {}), tmp_path / "m", tmp_path / "m.json")
        return {path.name: path.read_text() for path in tmp_path.glob("m/third_party/gloo/*")}

    gloo = tarball({"gloo/kept.h": b"old\n", "gloo/gone.h": b"x\n"})
    write(mirror, {"pool/p.orig.tar.xz": SOURCE, "pool/gloo.tar.xz": gloo})
    pin_archive(project, SOURCE)
    third_party(project, "gloo.tar.xz", gloo, 'into = "third_party/gloo"\n')
    at = "third_party/gloo"
    diff = f"--- a/{at}/kept.h\n+++ b/{at}/kept.h\n@@ -1 +1 @@\n-old\n+new\n"
    project.add_patch_file(
        "team.patch", f"{diff}--- a/{at}/gone.h\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"
    )
    assert built() == {"kept.h": "new\n"}
    write(project.line, {"series": ""})
    assert built() == {"kept.h": "old\n", "gone.h": "x\n"}


def test_a_key_that_names_no_wheel_is_refused(project):
    with (project.line / "base.toml").open("a") as pin:
        pin.write(f'[wheels]\n"old.whl" = "{"0" * 64}"\n')
    assert "base.toml: old.whl under [wheels]" in project.run("wheel", status=1).stderr


def test_a_stored_pin_with_debians_packages_opens_and_says_why_it_cannot_build(project, mirror):
    write(mirror, {"pool/p.orig.tar.xz": SOURCE})
    pin_archive(project, SOURCE)
    third_party(project, "x.deb", b"", f'package = "x"\ncontent_sha256 = "{"0" * 64}"\n')
    applied = apply(project.selection, project.source)
    with pytest.raises(Failure, match="pins the binary package x.deb"):
        recipe.contents(applied, applied.head, "dev", {})


def test_any_host_takes_the_archive_from_a_named_mirror(project, tmp_path, monkeypatch):
    monkeypatch.setattr(debian, "_host_release", lambda: None)
    write(tmp_path, {"a mirror/pool/p.orig.tar.xz": SOURCE})
    pin_archive(project, SOURCE)
    pin = project.line / "base.toml"
    pin.write_text(f'repository = "{tmp_path}/none"\n{pin.read_text()}')
    assert "could not clone" in project.run("apply", status=1).stderr
    project.run("apply", DEBIAN_MIRROR=tmp_path / "a mirror")
    assert (project.tree / "torch/a.py").exists()


def test_archive_gives_the_same_base_everywhere_and_then_works_offline(tmp_path, mirror):
    write(mirror, {"pool/p.orig.tar.xz": SOURCE})
    first, second = Project(tmp_path / "first"), Project(tmp_path / "second")
    second.cache = first.cache
    for project, offline in ((first, 0), (second, 1)):
        pin_archive(project, SOURCE)
        project.add_patch("new.patch", {"new": "new\n"})
        assert "Debian's source archive" in project.run("apply", OFFLINE=offline).stderr
        assert (project.tree / "torch/a.py").read_bytes() == b"a\r\n"
        assert git(project.tree, "status", "--porcelain") == ""
        shutil.rmtree(mirror, ignore_errors=True)
    assert git(first.tree, "rev-parse", "HEAD") == git(second.tree, "rev-parse", "HEAD")


def test_archive_put_there_by_hand_counts_by_its_hash(project):
    pin_archive(project, SOURCE)
    assert "make fetch" in project.run("apply", OFFLINE=1, status=1).stderr
    write(project.cache, {"downloads/any name": SOURCE})
    project.run("apply", OFFLINE=1)
    assert (project.tree / "torch/a.py").exists()


def test_bad_checksum_leaves_nothing(project, mirror):
    pin_archive(project, SOURCE)
    write(mirror, {"pool/p.orig.tar.xz": b"something else"})
    assert "pinned checksum" in project.run("apply", status=1).stderr
    assert not project.tree.exists() and not list(project.cache.glob("downloads/p.*"))
    write(project.cache, {"downloads/p.orig.tar.xz": b"damaged"})
    assert "Delete the file" in project.run("apply", status=1).stderr


def test_vanished_archive_says_how_to_re_pin(project, mirror):
    pin_archive(project, SOURCE)
    assert "re-pin" in project.run("apply", status=1).stderr


def test_archive_member_may_not_leave_the_tree(project):
    data = tarball({"p/../../escaped": b"x"})
    pin_archive(project, data)
    write(project.cache, {"downloads/p.orig.tar.xz": data})
    assert "leaves the tree" in project.run("apply", status=1).stderr


def test_new_pin_moves_the_checkout(project):
    project.add_patch("new.patch", {"new": "new\n"})
    project.run("apply")
    later = commit(project.upstream, "Next release", {"README.md": "next\n"})
    pin = project.line / "base.toml"
    pin.write_text(pin.read_text().replace(project.pin, later))
    project.run("apply")
    assert git(project.tree, "rev-parse", "HEAD^") == later


@pytest.fixture
def with_submodule(project, tmp_path):
    make_repo(tmp_path / "gloo", {"gloo.h": "gloo\n"})
    git(project.upstream, "submodule", "add", "--quiet", tmp_path / "gloo", "third_party/gloo")
    pin = commit(project.upstream, "Add a submodule")
    write(project.line, {"base.toml": f'version = "2.6.0"\ncommit = "{pin}"\n'})
    project.add_patch("new.patch", {"new": "new\n"})
    return project


def test_url_is_cloned_once_and_without_its_submodules(with_submodule, tmp_path):
    project, url = with_submodule, with_submodule.upstream.as_uri()
    shutil.rmtree(tmp_path / "gloo")
    project.run("fetch", PYTORCH_SRC=url, ONLY="source")
    shutil.rmtree(project.upstream)
    assert "from git" in project.run("apply", PYTORCH_SRC=url, OFFLINE=1).stderr
    assert git(project.tree, "status", "--porcelain") == ""


def test_one_submodule_is_checked_out_as_git_would_leave_it(with_submodule, tmp_path):
    project, url = with_submodule, with_submodule.upstream.as_uri()
    project.run("apply", PYTORCH_SRC=url)
    check_out_submodule(project.source, project.tree, "third_party/gloo")
    gloo = project.tree / "third_party/gloo"
    assert (gloo / "gloo.h").exists() and git(project.tree, "status", "--porcelain") == ""
    assert git(gloo, "remote", "get-url", "origin") == str(tmp_path / "gloo")


def test_fork_from_a_bare_mirror(with_submodule, tmp_path):
    project = with_submodule
    project.run("apply", PYTORCH_SRC=project.upstream.as_uri())
    fork = commit(project.upstream, "Fork", {"README.md": "fork\n"})
    git(tmp_path, "clone", "--quiet", "--bare", project.upstream, "fork.git")
    project.run("apply", PYTORCH_SRC=tmp_path / "fork.git", BASE="main")
    assert git(project.tree, "rev-parse", "HEAD^") == fork


def test_bad_sources(project, tmp_path):
    assert "does not exist" in project.run("apply", PYTORCH_SRC=tmp_path / "none", status=1).stderr
    assert (
        "could not clone"
        in project.run("apply", PYTORCH_SRC=(tmp_path / "none").as_uri(), status=1).stderr
    )
    make_repo(tmp_path / "other", {"x": "x\n"})
    error = project.run("apply", PYTORCH_SRC=(tmp_path / "other").as_uri(), status=1).stderr
    assert "does not have the pinned commit" in error
    assert not project.tree.exists()


def test_an_old_git_is_refused(monkeypatch):
    monkeypatch.setattr(process, "output", lambda command: "git version 2.25.1")
    with pytest.raises(Failure, match="needs git 2.32"):
        require_recent_git.__wrapped__()
