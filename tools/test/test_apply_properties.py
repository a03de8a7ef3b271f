"""Random series give what `git am` gives, from any earlier state of the checkout."""

import random

import pytest

from support import Project, git, git_bytes, numbered
from torchpatch import files, process
from torchpatch.git import Entry, Identity, commit_tree, editing, patches
from torchpatch.series.mail import MAINTAINERS

NAMES = ["a", "a/b", "a/b/c", "d e", "é.py", "torch/x.py", "torch/y.py"]


def clear_the_way(repo, name):
    path = repo / name
    for parent in reversed(path.relative_to(repo).parents[:-1]):
        if (repo / parent).is_symlink() or (repo / parent).is_file():
            (repo / parent).unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    files.remove(path)
    return path


def change_something(rng, repo):
    name = rng.choice(NAMES)
    path = repo / name
    regular = path.is_file() and path.resolve() == path
    kind = rng.choice(["edit", "edit", "text", "binary", "link", "mode", "delete", "rename"])
    if kind == "edit" and regular:
        lines = path.read_bytes().splitlines(keepends=True)
        lines.insert(
            rng.randint(0, len(lines)), rng.choice([b"new \t\n", b"new\r\n", b"-- \n", b"From x\n"])
        )
        path.write_bytes(b"".join(lines))
    elif kind == "mode" and regular:
        path.chmod(path.stat().st_mode ^ 0o111)
    elif kind == "rename" and regular:
        data = path.read_bytes()
        path.unlink()
        clear_the_way(repo, rng.choice(NAMES)).write_bytes(data)
    elif kind == "delete":
        clear_the_way(repo, name)
    elif kind == "link":
        clear_the_way(repo, name).symlink_to("nowhere")
    elif kind == "binary":
        clear_the_way(repo, name).write_bytes(b"\0" + rng.randbytes(50))
    else:
        text = numbered(name).replace("\n", rng.choice(["\n", "\r\n"]))
        clear_the_way(repo, name).write_bytes(text.encode()[: rng.choice([None, -1])])


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_git_am(tmp_path, seed):
    rng = random.Random(seed)
    project = Project(
        tmp_path, {name: numbered(name) for name in ("a/b", "torch/x.py", "torch/y.py")}
    )
    listed = []
    for number in range(5):
        for _ in range(rng.randint(1, 4)):
            change_something(rng, project.author)
        listed.append(project.add_patch(f"{number}.patch", {"count": f"{number}\n"}))
    oracle = tmp_path / "oracle"
    git(tmp_path, "clone", "--quiet", "--template=", project.upstream, oracle)
    git(oracle, "am", "--quiet", "-k", "--keep-cr", *listed)
    log = ["log", "--format=%T %an %ae %ad %s"]
    for length in (5, rng.randint(0, 4), rng.randint(0, 5)):
        (project.line / "series").write_text("".join(f"{path.name}\n" for path in listed[:length]))
        project.run("apply")
        assert git_bytes(project.tree, *log) == git_bytes(oracle, *log, f"HEAD~{5 - length}")
        assert git(project.tree, "status", "--porcelain", "--ignored") == ""


PIECES = [
    *["word", "word", " ", " ", "[a]", "[a] ", "[PATCH]", "[PATCH 1/2] ", "Re: ", "re:", ":"],
    *["=?utf-8?q?=C3=A9?=", "é", "\t", '"', "\\", "(x)", "-", "@", ",", ".", "]", "[", "x" * 58],
]
BODY_LINES = [
    *["Why.", "Why.", "Test: a.py", "", " ", " indented", "From: X <x@y.z>", ">From x", "é", "a\r"],
    *["subject: other", "Date: now", "[PATCH] other", "--- a/x", "---- ", "--- ", "-- >8 --"],
    *["diff -u", "Index: x", "From here"],
]


def test_a_mail_that_is_read_without_git_is_read_as_git_reads_it(tmp_path):
    rng, spared = random.Random(0), 0

    def text(usual):
        return rng.choice([usual, "".join(rng.choices(PIECES, k=rng.randint(0, 4)))])

    while spared < 300:
        body = "".join(f"{line}\n" for line in rng.choices(BODY_LINES, k=rng.randint(0, 3)))
        mail = (
            f"From {'0' * 40} Mon Sep 17 00:00:00 2001\n"
            f"From: {text('A Name')} <{text('a@b.c')}>\n"
            f"Date: {text('Sat, 1 Jan 2000 00:00:00 +0000')}\n"
            f"Subject: {text('[a] ')}{text('Do it')}\n\n{body}---\n\ndiff --git a/x b/x\n+é\r\n"
        ).encode()
        if plain := patches._plain_mail(mail):
            assert plain == patches._read_mail(tmp_path, mail), mail
            spared += 1


@pytest.mark.parametrize(
    ("who", "message"),
    [
        (Identity("A Name", "a@b.c", "946684800 +0000"), "Plain\n"),
        (Identity(" 'Odd' <Name>, Jr.", "<a@b.c>;", "0 -0930"), "No end of line"),
        (Identity("Zoë", "z@é.fr", "4102444800 +2300"), "Latin-1 \udce9, é and \uffff\n\n\n"),
    ],
)
def test_commits_made_at_once_have_the_ids_of_commit_tree(project, who, message):
    repo, parent = project.upstream, project.pin
    blob = Entry("100644", git(repo, "rev-parse", "HEAD:README.md"))
    steps = [editing.Step(edits, message, who) for edits in ({'a"\n': blob}, {}, {"torch": None})]
    made = editing.commit_steps(repo, parent, steps, MAINTAINERS)
    assert len(made) == 3 and git(repo, "for-each-ref", "refs/torchpatch") == ""
    for commit in made:
        said = message.encode(errors="surrogateescape")
        assert commit == commit_tree(repo, f"{commit}^{{tree}}", parent, said, who, MAINTAINERS)
        parent = commit


def test_the_number_of_git_processes_grows_with_a_series_only_where_it_is_applied(
    tmp_path, monkeypatch
):
    started, run = [], process.run
    monkeypatch.setattr(process, "run", lambda *a, **k: (started.append(a), run(*a, **k))[1])

    def counts(length):
        project = Project(tmp_path / str(length))
        for number in range(length):
            project.add_patch(f"{number}.patch", {f"{number}.py": "1\n"})
        project.run("status")
        started.clear()
        project.run("apply")
        to_apply = len(started)
        (project.tree / "README.md").write_text("Amended\n")
        git(project.tree, "commit", "--all", "--amend", "--no-edit")
        assert project.run("export").stdout.count("wrote") == 1
        return to_apply, len(started) - to_apply

    counts(2)  # What is asked of git once in a process is not counted.
    short, long = counts(3), counts(13)
    assert long[0] - short[0] <= 2 * 10 and long[1] == short[1]
