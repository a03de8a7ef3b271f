import json
import shutil
import zipfile
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from support import numbered, write
from wheels import LIBRARY, NAME, make_wheel, pinned_project, read_wheel

FIXED = numbered("a", line5="fixed = True")


@pytest.fixture
def project(tmp_path):
    project = pinned_project(tmp_path)
    project.add_patch("fix.patch", {"torch/a.py": FIXED})
    return project


def wheel(project, **variables):
    return Path(project.run("wheel", **variables).stdout.splitlines()[-1])


def test_the_wheel_has_the_python_patches_and_says_what_it_lacks(project):
    project.add_patch("cpp.patch", {"torch/csrc/c.cpp": "new\n"})
    project.add_patch("files.patch", {"torch/new/x.py": "x = 1\n", "torch/b.py": None})
    result = project.run("wheel")
    path = Path(result.stdout.strip())
    members = read_wheel(path)
    assert path.parent == project.root / "dist" and "cpp.patch" in result.stderr
    assert members["torch/a.py"] == FIXED.encode() and members["torch/new/x.py"] == b"x = 1\n"
    assert "torch/b.py" not in members and members["torch/lib/libtorch.so"] == LIBRARY
    manifest = json.loads(members["torch/torchpatch.json"])
    assert [one["name"] for one in manifest["patches"]] == ["fix.patch", "files.patch"]
    assert manifest["left_out"] == [{"name": "cpp.patch", "reason": "needs a compiler"}]
    version = parse_wheel_filename(path.name)[1]
    assert version in SpecifierSet("==2.6.0") and version.local.startswith("cu124.")
    assert manifest["series_hash"][:10] in version.local
    assert f"__version__ = '{version}'\n".encode() in members["torch/version.py"]
    assert f"Version: {version}\n".encode() in members[f"torch-{version}.dist-info/METADATA"]
    assert not project.tree.exists()
    # The official stand-in is not compressed, so compressing it again would shrink it.
    with zipfile.ZipFile(path) as archive:
        assert archive.getinfo("torch/lib/libtorch.so").compress_size >= len(LIBRARY)


def test_the_same_inputs_give_the_same_bytes_and_a_repeat_writes_nothing(project):
    path = wheel(project)
    first, stamp = path.read_bytes(), path.stat().st_mtime_ns
    assert wheel(project).stat().st_mtime_ns == stamp
    path.write_bytes(b"damaged")
    assert wheel(project).read_bytes() == first
    shutil.rmtree(project.cache / "official")
    assert wheel(project).read_bytes() == first
    assert wheel(project, SKIP="fix") != path


def test_changes_to_upstream_tests_and_documents_are_dropped(project):
    changes = {"test/test_old.py": "changed\n", "README.md": "changed\n", "torch/b.py": "b = 2\n"}
    project.add_patch("mixed.patch", changes | {"test/test_new.py": "new\n"})
    project.add_patch("only-tests.patch", {"test/test_old.py": "again\n"})
    members = read_wheel(wheel(project))
    assert members["torch/b.py"] == b"b = 2\n"
    assert not [name for name in members if not name.startswith("torch")]


def test_a_patch_that_depends_on_cpp_is_refused_with_the_skip_that_works(project):
    project.add_patch("cpp.patch", {"torch/csrc/c.cpp": "new\n"})
    project.add_patch("one.patch", {"torch/one.py": "1\n"}, "One\n\nDepends: cpp.patch")
    project.add_patch("two.patch", {"torch/two.py": "2\n"}, "Two\n\nDepends: one.patch")
    error = project.run("wheel", status=1).stderr
    assert "one.patch depends on cpp.patch" in error and "SKIP=one.patch,two.patch" in error
    assert not (project.root / "dist").exists()
    assert "torch/one.py" not in read_wheel(wheel(project, SKIP="one.patch,two.patch"))


def test_a_conflict_names_the_left_out_patch_that_shares_the_file(project):
    project.add_patch("cpp.patch", {"torch/csrc/c.cpp": "new\n", "torch/b.py": "one\n"})
    project.add_patch("later.patch", {"torch/b.py": "two\n"})
    error = project.run("wheel", status=1).stderr
    assert "later.patch" in error and "torch/b.py" in error and "cpp.patch" in error


def test_a_wheel_for_windows_keeps_its_variant_and_line_endings(project, tmp_path):
    own = tmp_path / NAME.replace("2.6.0", "2.6.0%2Bcpu")
    make_wheel(own, {"torch/stub.pyi": ""}, version="2.6.0+cpu", variant="+cpu", newline="\r\n")
    path = wheel(project, WHEEL=own)
    assert path.name.startswith("torch-2.6.0+cpu.torchpatch.")
    assert path.name.endswith("-cp311-cp311-win_amd64.whl")
    assert read_wheel(path)["torch/a.py"] == FIXED.replace("\n", "\r\n").encode()


def test_a_wheel_that_differs_from_the_pin_is_refused_by_file(project, tmp_path):
    changes = {"torch/b.py": "edited\n", "torch/a.py": None, "torch/c.py": ""}
    error = project.run("wheel", WHEEL=make_wheel(tmp_path / NAME, changes), status=1).stderr
    for line in ("torch/a.py (missing)", "torch/b.py (changed)", "torch/c.py (added)"):
        assert line in error
    assert not (project.root / "dist").exists()


def test_other_wrong_wheels_are_refused(project, tmp_path):
    write(tmp_path, {"text.whl": "not a zip"})
    wrong = {
        tmp_path / "absent.whl": "does not exist",
        tmp_path / "text.whl": "not a wheel",
        make_wheel(tmp_path / "a.whl", {"torch/version.py": None}): "not a wheel of PyTorch",
        make_wheel(tmp_path / "b.whl", version="2.7.0"): "PyTorch 2.7.0, which has no line",
        make_wheel(tmp_path / "c.whl", variant="+cpu"): "not a wheel's name",
        wheel(project): "already patched",
    }
    for path, message in wrong.items():
        assert message in project.run("wheel", WHEEL=path, status=1).stderr
    assert "cannot hold the fork" in project.run("wheel", BASE="main", status=1).stderr
