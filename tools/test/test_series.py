"""The files that users type: patches, series and base.toml."""

import codecs

import pytest
from packaging.version import Version

from support import Project, commit, git, git_bytes, numbered, write
from torchpatch.errors import Failure
from torchpatch.project import PACKAGE, find_project
from torchpatch.series import lines, order, patch
from torchpatch.series.load import Selection
from torchpatch.wheels.chain import split_series

PLAIN = "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-PyTorch\n+Patched\n"


def applied_tree(project):
    project.run("apply")
    assert git(project.tree, "status", "--porcelain") == ""
    return git(project.tree, "rev-parse", "HEAD^{tree}")


def authored_tree(project):
    return git(project.author, "rev-parse", "HEAD^{tree}")


def test_mailbox_gives_a_commit_for_each_mail(project, tmp_path):
    commit(project.author, "[dynamo] Café\n\nFrom here on, a body.", {"one": "1\n"})
    commit(project.author, "Second", {"two": "2\n"})
    mailbox = git_bytes(project.author, "format-patch", "--stdout", "--cover-letter", project.pin)
    project.add_patch_file("both.mbox", mailbox)
    assert applied_tree(project) == authored_tree(project)
    assert git(project.tree, "log", "--format=%s", f"{project.pin}..").splitlines() == [
        "Second",
        "[dynamo] Café",
    ]
    assert git(project.tree, "log", "-1", "--format=%b", "HEAD^").startswith(
        "From here on, a body."
    )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (PLAIN, ""),
        (PLAIN.rstrip("\n"), ""),
        (PLAIN + "--  \n2.39.5 \n", ""),
        ("Why it is needed\n\n" + PLAIN, ""),
        ("Description: a header of Debian's kind\nIndex: x/README.md\n===\n" + PLAIN, ""),
        (PLAIN.replace("a/R", "R").replace("b/R", "R"), " -p0"),
        (PLAIN.replace("-PyTorch\n+Patched", "-Patched\n+PyTorch"), " -R"),
        (codecs.BOM_UTF8 + PLAIN.encode(), ""),
        (PLAIN.replace("\n", "\r\n").encode("utf-16"), ""),
    ],
)
def test_plain_diffs(project, content, options):
    write(project.line, {"plain.diff": content, "series": f"plain.diff{options}\n"})
    project.run("apply")
    assert (project.tree / "README.md").read_bytes() == b"Patched\n"


def test_mangled_first_line_is_refused(project):
    path = project.add_patch("a.patch", {"a": "a\n"})
    path.write_bytes(path.read_bytes().replace(b"From ", "\x1b[32mFrom\xa0".encode(), 1))
    error = project.run("apply", status=1).stderr
    assert "a.patch" in error and "first line" in error


@pytest.mark.parametrize(
    "options",
    [["--no-prefix"], ["--src-prefix=old/", "--dst-prefix=new/"], ["--no-prefix", "--no-renames"]],
)
@pytest.mark.parametrize(
    "changes",
    [
        {"torch/new/x.py": "x\n"},
        {"torch/a.py": numbered("a", line3="-- 3"), "NEW.md": "new\n"},
        {"README.md": "Patched\n"},
        {"torch/b.py": None, "torch/c.py": numbered("b"), "torch/empty.py": ""},
    ],
)
def test_other_prefixes(project, options, changes):
    commit(project.author, "Change", changes)
    project.add_patch_file("p.diff", git_bytes(project.author, "diff", *options, "HEAD^"))
    assert applied_tree(project) == authored_tree(project)
    assert project.selection.load().patches[0].paths == changes.keys()


@pytest.mark.parametrize(("old", "new"), [("torch", "torch"), ("x.orig/torch", "x/torch")])
def test_other_prefixes_without_git(project, old, new):
    diff = f"--- {old}/a.py\n+++ {new}/a.py\n@@ -20 +20 @@\n-# a 20\n+end\n"
    project.add_patch_file("p.diff", diff + new_file(f"{new}/new.py"))
    project.run("apply")
    assert git(project.tree, "diff", "--name-only", "HEAD^").split() == [
        "torch/a.py",
        "torch/new.py",
    ]


@pytest.mark.parametrize("name", ["patches/p.patch", "a/b/p.diff", "p.patch.gz", "p.txt", "p"])
def test_no_patch_in_extra_is_passed_over(project, tmp_path, name):
    write(tmp_path / "team", {name: PLAIN, "notes.txt": "Ours\n", ".git/x.patch": PLAIN})
    assert (
        f"team/{name} would not" in project.run("apply", EXTRA=tmp_path / "team", status=1).stderr
    )
    write(tmp_path / "team", {"series": ""})
    assert f"team/{name} is not listed" in project.run("apply", EXTRA=tmp_path / "team").stderr


def test_binary_rename_mode_and_link(project):
    (project.author / "torch/a.py").rename(project.author / "torch/with space é.py")
    (project.author / "torch/b.py").chmod(0o755)
    (project.author / "link").symlink_to("torch/b.py")
    project.add_patch("all.patch", {"blob.bin": bytes(range(256)), "empty": ""})
    assert applied_tree(project) == authored_tree(project)
    assert {"torch/a.py", "torch/with space é.py"} < project.selection.load().patches[0].paths


@pytest.mark.parametrize("converted", [False, True])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_line_endings(tmp_path, ending, converted):
    project = Project(tmp_path, {"file": numbered("x").replace("\n", ending)})
    path = project.add_patch("p.patch", {"file": numbered("x", line9="new").replace("\n", ending)})
    if converted:
        path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert applied_tree(project) == authored_tree(project)


def test_series_as_editors_save_it(project):
    project.add_patch("a.patch", {"a": "a\n"})
    project.add_patch("my#2.patch", {"b": "b\n"})
    write(project.line, {"series": "\ufeff# Title\r\n\r\n  a.patch \t# why\r\nmy#2.patch -p1"})
    assert applied_tree(project) == authored_tree(project)


def test_test_file_joins_its_patch(project):
    project.add_patch("a.patch", {"a": "a\n"}, "Fix\n\nTest: test/test_a.py")
    write(project.root, {"test/test_a.py": "one\n"})
    project.run("apply")
    write(project.root, {"test/test_a.py": "two\n"})
    project.run("apply")
    assert git(project.tree, "show", "HEAD:test/test_a.py") == "two"
    assert git(project.tree, "rev-parse", "HEAD^") == project.pin


def test_extra_follows_ours_and_skip_respects_depends(project, tmp_path):
    project.add_patch("a.patch", {"a": "a\n"})
    project.add_patch("b.patch", {"b": "b\n"}, "B\n\nDepends: a.patch")
    write(tmp_path, {"team/mine.diff": PLAIN})
    error = project.run("apply", SKIP="a.patch", status=1).stderr
    assert "b.patch depends on a.patch" in error
    assert "Did you mean a.patch" in project.run("apply", SKIP="aa.patch", status=1).stderr
    project.run("apply", SKIP="b", EXTRA=tmp_path / "team")
    assert git(project.tree, "log", "--format=%s", f"{project.pin}..").splitlines() == [
        "mine",
        "[test] a",
    ]


def new_file(path):
    return f"--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+x\n"


LINK = (
    "diff --git a/out b/out\nnew file mode 120000\n--- /dev/null\n+++ b/out\n"
    "@@ -0,0 +1 @@\n+..\n\\ No newline at end of file\n"
)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (new_file("b/../escaped"), "outside the tree"),
        (new_file("b/.git/escaped"), "outside the tree"),
        (new_file("/escaped"), "outside the tree"),
        (
            LINK
            + "diff --git a/out/escaped b/out/escaped\nnew file mode 100644\n"
            + new_file("b/out/escaped"),
            "outside the tree",
        ),
        ("Subject: x\n\nTest: ../escaped.py\n---\n" + PLAIN, "leaves the tree"),
        ("", "holds no diff"),
        (PLAIN + "+more\n", "outside every hunk: +more"),
        (PLAIN + "\nmore = 1\n", "outside every hunk: more = 1"),
        (PLAIN + "-gone\n" + new_file("b/new"), "outside every hunk: -gone"),
        (f"Subject: x\n\n---\n{PLAIN}-- \n2.39.5\n+more\n", "outside every hunk: +more"),
        ("Binary files a/x.png and b/x.png differ\n" + PLAIN, "does not hold: Binary files"),
        (PLAIN + "Only in b/torch: new.py\n", "does not hold: Only in"),
        (PLAIN + new_file("torch/new.py"), "where its paths start"),
        ("diff --git ours/x ours/x\nnew file mode 100644\n" + new_file("ours/x"), "paths start"),
        ("<html>Not found</html>\n", "holds no diff"),
        (PLAIN.replace("+Patched\n", ""), "not a valid patch"),
        (PLAIN.replace("README", "MISSING"), "MISSING.md, which does not exist"),
        (PLAIN + "GIT binary patch\nliteral 999999999999\n", "over the limit of 128 MiB"),
    ],
)
def test_bad_patches(project, tmp_path, content, cause):
    project.add_patch_file("bad.patch", content)
    error = project.run("apply", project.upstream, status=1).stderr
    assert cause in error and "bad.patch" in error
    assert git(project.upstream, "status", "--porcelain") == "" and not any(
        tmp_path.rglob("escaped*")
    )


def test_limits(project):
    with project.add_patch_file("big.patch", "").open("wb") as file:
        file.truncate(patch.MAX_PATCH_BYTES + 1)
    assert "over the limit of 32 MiB" in project.run("apply", status=1).stderr
    write(project.line, {"series": "x\n" * (order.MAX_PATCHES + 1)})
    assert "over the limit of 5000" in project.run("apply", status=1).stderr


@pytest.mark.parametrize(
    ("series", "cause"),
    [
        ("a.patch\nnone.patch\n", "series:2 lists none.patch, which does not exist"),
        ("a.patch\n./a.patch\n", "again, after line 1"),
        ("a.patch --fuzz\n", "unknown option --fuzz"),
        ("../../../upstream/README.md\n", "outside the series' folder"),
        (None, "series does not exist"),
    ],
)
def test_bad_series(project, series, cause):
    write(project.line, {"a.patch": PLAIN, "series": series})
    assert cause in project.run("apply", status=1).stderr
    assert not project.tree.exists()


@pytest.mark.parametrize(
    ("pin", "cause"),
    [
        ('version = "2.6.0"\ncomit = "a"', "unknown key comit\n  Did you mean commit?"),
        ('version = "2.6.0"', "commit is missing"),
        (f'version = 2.6\ncommit = "{"a" * 40}"', "version must be text"),
        ('version = "2.6.0"\ncommit = "1eba9b3"', "40 hexadecimal digits"),
        ("version: 2.6.0", "not valid TOML"),
        ('version = "2.6.0"\ncommit = "a"\nwheels = {"old.whl" = "a"}', "not a wheel's file name"),
        (
            f'version = "2.6.0"\ncommit = "{"a" * 40}"\n[archive]\nsuite = "s"\n'
            f'source = {{path = "p", sha256 = "{"a" * 64}", profile = "Release"}}',
            "profile = 'Release' names no profile",
        ),
        (f'version = "2.6.0"\ncommit = "{"a" * 40}"', "Set PYTORCH_SRC"),
    ],
)
def test_bad_pins(project, pin, cause):
    write(project.line, {"base.toml": pin})
    assert cause in project.run("apply", status=1).stderr


def test_unknown_line_lists_the_lines(project):
    assert "LINE is one of: 2.6.0" in project.run("apply", LINE="9", status=1).stderr


def test_many_lines_are_ordered_and_chosen_by_release(project):
    names = ["2.6.0", "2.11.0", "2.12.1", "2.14.1", "2.16.0"]
    for name in names[1:]:
        pin = f'version = "{name}"\ncommit = "{project.pin}"\n'
        write(project.line.with_name(name), {"base.toml": pin, "series": ""})
    assert project.place.lines() == [one.name for one in lines.releases(project.place)] == names
    for wanted, near in {"2.7.0": "2.6.0", "2.12.0": "2.12.1", "2.15.0": "2.16.0"}.items():
        assert lines.nearest(project.place, Version(wanted)).name == near
    with pytest.raises(Failure, match="nearest lines: 2.11.0, 2.12.1\n"):
        lines.line_for(project.place, "2.12.0", "it")


@pytest.mark.parametrize("line", find_project(PACKAGE).lines())
def test_our_lines_load(line):
    root = PACKAGE.parents[1]
    series = Selection(root / "patches" / line).load()
    assert series.pin.version == line
    assert split_series(series)[0], "`make wheel` must work with no SKIP"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("torch/_utils.py", True),
        ("test/cpp/x.cpp", True),
        ("docs/source/x.rst", True),
        ("torchgen/gen.py", False),
        ("tools/autograd/gen_python_functions.py", False),
        ("torch/_C/__init__.pyi.in", False),
        ("torch/csrc/x.h", False),
        ("setup.py", False),
    ],
)
def test_what_needs_no_compiler(path, expected):
    assert patch.needs_no_compiler(path) is expected
