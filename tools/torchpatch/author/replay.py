"""Replays commits on another base with git's own rebase, so that a conflict is an ordinary one."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from torchpatch import files, git, process
from torchpatch.author.commits import Commit, read_commits, some, uncommitted
from torchpatch.errors import Failure
from torchpatch.series.mail import MAINTAINERS
from torchpatch.tree import state as states

ACTION = "torchpatch rebase"
"""What the reflog calls it."""
TAKEN = "upstream has it"
REMEMBERED = "merged with a remembered resolution"
Note = Callable[[Commit, str], None]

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


class Stopped(Failure):
    """A commit conflicts, and the work tree has the markers."""

    def __init__(self, commit: Commit, conflicts: Sequence[str]) -> None:
        super().__init__(f"{commit.name} conflicts", *conflicts)
        self.commit = commit


def begin(repo: Path, onto: str, picks: Sequence[str], note: Note) -> None:
    todo = states.folder(repo) / "todo"
    files.write(todo, ("".join(f"pick {one}\n" for one in picks) or "noop\n").encode())
    # With this folder there, the user's own git commands remember resolutions as well.
    git.private_path(repo, "rr-cache").mkdir(exist_ok=True)
    env = {"GIT_SEQUENCE_EDITOR": f"cp {shlex.quote(str(todo))}", "GIT_REFLOG_ACTION": ACTION}
    command = ["rebase", "--interactive", "--empty=drop", "--onto", onto, "HEAD"]
    branch = git.run(repo, "symbolic-ref", "-q", "--short", "HEAD", check=False).stdout
    _drive(repo, _git(repo, *command, *branch.decode().split(), env=env), note)


def resume(repo: Path, note: Note) -> None:
    """Go on with the user's resolution."""
    if conflicts := _conflicts(repo):
        raise Failure(
            f"{repo} still has conflicts",
            *conflicts.values(),
            "Edit each file, then `git add` it, or `git rm` it.",
        )
    staged = _staged(repo)
    marker = "^(<<<<<<<|>>>>>>>) "
    literal = [f":(literal){path}" for path in staged]
    found = staged and git.run(
        repo, "grep", "--cached", "-lzE", marker, "--", *literal, check=False
    )
    if found and found.stdout:
        raise Failure(
            f"conflict markers are left in {some(git.fields(found.stdout))}",
            "Edit them out, then `git add` the files again.",
        )
    if unstaged := git.fields(
        _git(repo, "diff", "--name-only", "-z", "--ignore-submodules").stdout
    ):
        raise Failure(f"edits to {some(unstaged)} are not staged", "`git add` them, or undo them.")
    _drive(repo, _commit_and_continue(repo), note)


def skip(repo: Path, note: Note) -> None:
    _drive(repo, _git(repo, "rebase", "--skip"), note)


def abort(repo: Path) -> None:
    result = _git(repo, "rebase", "--abort")
    if result.returncode:
        raise process.failed(["git", "rebase", "--abort"], result.stderr)


def stopped_at(repo: Path) -> Commit | None:
    if git.unfinished_operation(repo) == "rebase" and git.resolve(repo, "REBASE_HEAD"):
        return read_commits(repo, "-1", "REBASE_HEAD")[0]
    return None


def adds_only_its_tests(repo: Path, commit: Commit, original: Commit) -> bool:
    """Whether all that is left of a change to PyTorch is its `Test:` files."""
    left = git.differences(repo, commit.parent, commit.tree)
    return _only_tests(repo, original, set(left))


def _only_tests(repo: Path, original: Commit, left: set[str]) -> bool:
    tests = set(original.as_change().trailers.test_files)
    return (
        left <= tests and not git.differences(repo, original.parent, original.tree).keys() <= tests
    )


def _drive(repo: Path, result: process.Result, note: Note) -> None:
    """Go on past every stop that needs no person."""
    while result.returncode:
        commit = stopped_at(repo)
        if commit is None or b"CONFLICT" not in result.stdout:
            raise Failure(f"git could not go on in {repo}", process.tail(result.stderr, 8))
        conflicts = _conflicts(repo)
        if _only_tests(repo, commit, {*conflicts, *_staged(repo)}) or _landed(repo, commit):
            note(commit, TAKEN)
            result = _git(repo, "rebase", "--skip")
        elif conflicts:
            raise Stopped(commit, list(conflicts.values()))
        else:
            note(commit, REMEMBERED)
            result = _commit_and_continue(repo)


def _landed(repo: Path, commit: Commit) -> bool:
    """Whether upstream's last word on the commit's own pull request was to merge it."""
    change = commit.as_change()
    statuses = [
        one for one in change.trailers.values("Upstream-Status") if one.startswith("Submitted")
    ]
    urls = re.findall(r"https://\S+/pull/\d+", " ".join(statuses + change.trailers.pull_requests))
    onto = git.private_path(repo, "rebase-merge/onto").read_text().strip()
    for url in urls[-1:]:
        for last in read_commits(repo, "-1", "-E", f"--grep={url}([^0-9]|$)", onto):
            return f"Pull Request resolved: {url}" in last.body.splitlines()
    return False


def _commit_and_continue(repo: Path) -> process.Result:
    if _staged(repo) and stopped_at(repo):
        # Left to itself, the rebase would drop the message's lines that start with #.
        command = ["commit", "--quiet", "--no-verify", "--reuse-message=REBASE_HEAD"]
        if (result := _git(repo, *command)).returncode:
            raise process.failed(["git", *command], result.stderr or result.stdout)
    return _git(repo, "rebase", "--continue")


def _staged(repo: Path) -> list[str]:
    command = ["diff-index", "--cached", "--name-only", "-z", "HEAD"]
    return git.fields(git.run(repo, *command).stdout)


def _conflicts(repo: Path) -> dict[str, str]:
    """A line for each unmerged path."""
    stages: dict[str, str] = {}
    for line in git.fields(git.run(repo, "ls-files", "--unmerged", "-z").stdout):
        facts, _, path = line.partition("\t")
        stages[path] = stages.get(path, "") + facts[-1]
    kinds = {
        "13": "is not in the new base",
        "12": "is deleted by the patch",
        "23": "is added by both",
    }
    return {
        path: f"{path} {kinds.get(found, 'is changed by both')}" for path, found in stages.items()
    }


def require_clean(repo: Path) -> None:
    if edits := uncommitted(repo, untracked=False):
        raise Failure(
            f"{repo} has uncommitted edits: {some(edits)}",
            "Nothing was changed.",
            "Move them aside (git stash), or commit them and run: make export",
        )


def _git(repo: Path, *arguments: str, env: Mapping[str, str] | None = None) -> process.Result:
    variables = {"GIT_EDITOR": "true", **MAINTAINERS.variables("COMMITTER"), **(env or {})}
    return git.run(repo, *arguments, check=False, env=variables, config=_CONFIG, user_config=True)
