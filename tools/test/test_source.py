"""Where the source comes from: a local mirror, or an archive behind a mirror that is a folder."""

import dataclasses
import functools
import hashlib
import io
import shutil
import tarfile

import pytest

from support import Project, commit, git, make_repo, write
from torchpatch.build import recipe
from torchpatch.build.site import Site
from torchpatch.series.pin import Archive, Part
from torchpatch.source import debian, submodules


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


@pytest.mark.parametrize(("profile", "wanted"), [("dev", ["all"]), ("release", ["all", "some"])])
def test_a_profile_unpacks_only_its_own_third_parties(project, mirror, tmp_path, profile, wanted):
    write(mirror, {"pool/p.orig.tar.xz": SOURCE})
    part = functools.partial(Part, "pool/p.orig.tar.xz", sha256(SOURCE))
    archive = Archive("trixie", part(), (part(into="all"), part(into="some", profile="release")))
    site = Site(tmp_path / "site", from_archive=True)
    recipe.unpack_third_party(dataclasses.replace(project.settings, profile=profile), archive, site)
    assert sorted(path.name for path in site.source.iterdir()) == wanted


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
    submodules.check_out(project.source, project.tree, "third_party/gloo")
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
