"""Random series give what `git am` gives, from any earlier state of the checkout."""

import random

import pytest

from support import Project, git, git_bytes, numbered
from torchpatch import files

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
    patches = []
    for number in range(5):
        for _ in range(rng.randint(1, 4)):
            change_something(rng, project.author)
        patches.append(project.add_patch(f"{number}.patch", {"count": f"{number}\n"}))
    oracle = tmp_path / "oracle"
    git(tmp_path, "clone", "--quiet", "--template=", project.upstream, oracle)
    git(oracle, "am", "--quiet", "-k", "--keep-cr", *patches)
    log = ["log", "--format=%T %an %ae %ad %s"]
    for length in (5, rng.randint(0, 4), rng.randint(0, 5)):
        (project.line / "series").write_text("".join(f"{path.name}\n" for path in patches[:length]))
        project.run("apply")
        assert git_bytes(project.tree, *log) == git_bytes(oracle, *log, f"HEAD~{5 - length}")
        assert git(project.tree, "status", "--porcelain", "--ignored") == ""
