"""Git's own rebase, with no editor and no setting of the user's that could change the result."""

import functools
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from torchpatch import git, process
from torchpatch.git import editing

ACTION = "torchpatch rebase"
"""What the reflog calls it."""
_CONFIG = {
    "commit.cleanup": "whitespace",
    "core.logAllRefUpdates": "true",
    "merge.directoryRenames": "false",
    "rebase.autoSquash": "false",
    "rebase.autoStash": "false",
    "rebase.missingCommitsCheck": "ignore",
    "rebase.rebaseMerges": "false",
    "rebase.updateRefs": "false",
    "rerere.autoUpdate": "true",
    "rerere.enabled": "true",
    "submodule.recurse": "false",
}


def begin(repo: Path, onto: str, todo: Path, committer: git.Identity) -> process.Result:
    """Follow `todo`. A pick that comes to nothing stays as an empty commit, so it is not lost."""
    # With this folder there, the user's own git commands remember resolutions as well.
    git.private_path(repo, "rr-cache").mkdir(exist_ok=True)
    env = {"GIT_SEQUENCE_EDITOR": f"cp {shlex.quote(str(todo))}"} | committer.variables("COMMITTER")
    branch = (editing.branch(repo) or "").removeprefix("refs/heads/").split()
    options = ["--interactive", "--empty=keep", "--onto", onto]
    return _git(repo, "rebase", *options, "HEAD", *branch, env=env)


def go_on(repo: Path, committer: git.Identity, *, skip: bool = False) -> process.Result:
    how = "--skip" if skip else "--continue"
    return _git(repo, "rebase", how, env=committer.variables("COMMITTER"))


def commit_resolution(repo: Path, committer: git.Identity) -> None:
    """Left to itself, the rebase would drop the message's lines that start with #."""
    options = ["--quiet", "--no-verify", "--reuse-message=REBASE_HEAD"]
    _git(repo, "commit", *options, env=committer.variables("COMMITTER"), check=True)


def under_way(repo: Path) -> bool:
    return (_folder(repo) / "rebase-merge").exists()


def stopped_at(repo: Path) -> str | None:
    return git.resolve(repo, "REBASE_HEAD") if under_way(repo) else None


def staged(repo: Path) -> list[str]:
    return git.fields(git.run(repo, "diff-index", "--cached", "--name-only", "-z", "HEAD").stdout)


def unstaged(repo: Path) -> list[str]:
    return git.fields(_git(repo, "diff", "--name-only", "-z", "--ignore-submodules").stdout)


def unmerged(repo: Path) -> dict[str, str]:
    """Each path's stages: 1 is the ancestor, 2 the new base and 3 the pick."""
    stages: dict[str, str] = {}
    for line in git.fields(git.run(repo, "ls-files", "--unmerged", "-z").stdout):
        facts, _, path = line.partition("\t")
        stages[path] = stages.get(path, "") + facts[-1]
    return stages


def with_markers(repo: Path, paths: Sequence[str]) -> list[str]:
    """Those of `paths` whose staged text has conflict markers."""
    command = ["grep", "--cached", "-lzE", "^(<<<<<<<|>>>>>>>) ", "--"]
    literal = [f":(literal){path}" for path in paths]
    return git.fields(git.run(repo, *command, *literal, check=False).stdout) if paths else []


def copy_work(repo: Path, ignored: Sequence[str], who: git.Identity) -> str:
    """A commit of the files as they are, with `ignored` ones, on a commit of what is staged."""
    commit = "HEAD"
    with git.temporary_index(repo) as index:
        git.update_index(repo, index, dict.fromkeys(unmerged(repo)))
        trees = {b"Staged\n": git.write_tree(repo, index)}
        git.run(repo, "add", "--all", index=index, user_config=True)
        listed = "".join(f"{path}\0" for path in ignored).encode(errors="surrogateescape")
        command = ["update-index", "--add", "--replace", "-z", "--stdin"]
        git.run(repo, *command, stdin=listed, index=index, user_config=True)
        trees[b"Files as they were\n"] = git.write_tree(repo, index)
    for message, tree in trees.items():
        commit = git.commit_tree(repo, tree, commit, message, who, who)
    return commit


def break_locks(repo: Path) -> None:
    """Remove those that a rebase that was killed may have held."""
    patterns = ["*.lock", "rebase-merge/*.lock", "refs/worktree/torchpatch/*.lock"]
    folder = _folder(repo)
    for lock in (found for pattern in patterns for found in folder.glob(pattern)):
        lock.unlink()
    if branch := _branch(repo):
        git.private_path(repo, f"{branch}.lock").unlink(missing_ok=True)


def leave(repo: Path) -> None:
    """End the rebase at HEAD, on the branch that it began on, discarding any edit."""
    _git(repo, "rerere", "clear")
    _git(repo, "read-tree", "--reset", "-u", "HEAD", check=True)
    if branch := _branch(repo):
        editing.set_ref(repo, branch, "HEAD", f"{ACTION} (leave)")
        git.run(repo, "symbolic-ref", "HEAD", branch)
    for name in ("CHERRY_PICK_HEAD", "REBASE_HEAD", "MERGE_MSG"):
        (_folder(repo) / name).unlink(missing_ok=True)
    shutil.rmtree(_folder(repo) / "rebase-merge")


@functools.cache
def _folder(repo: Path) -> Path:
    return git.private_path(repo, "rebase-merge").parent


def _branch(repo: Path) -> str | None:
    file = _folder(repo) / "rebase-merge/head-name"
    name = file.read_text() if file.exists() else ""
    return name[:-1] if name.startswith("refs/") and name.endswith("\n") else None


def _git(
    repo: Path, *arguments: str, env: Mapping[str, str] | None = None, check: bool = False
) -> process.Result:
    variables = {"GIT_EDITOR": "true", "GIT_REFLOG_ACTION": ACTION, **(env or {})}
    return git.run(repo, *arguments, check=check, env=variables, config=_CONFIG, user_config=True)
