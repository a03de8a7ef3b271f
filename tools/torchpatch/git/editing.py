"""Git operations for making commits, and for moving a work tree among them."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git, process
from torchpatch.errors import Failure

Edits = Mapping[str, git.Entry | None]
"""What each path becomes; None removes it."""

_DIFF_OPTIONS = (
    "-r", "--patch", "--binary", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color",
    "--diff-algorithm=myers", "--indent-heuristic", "--inter-hunk-context=0", f"-O{os.devnull}",
    "--ignore-submodules=none", "--submodule=short", "--full-index",
)  # fmt: skip
_NO_CHARACTER = re.compile("[\udc80-\udcff\ufdd0-\ufdef\ufffe\uffff]")


@dataclass(frozen=True)
class Step:
    """What a new commit changes and says."""

    edits: Edits
    message: str
    author: git.Identity


def diff(
    repo: Path, old: str, new: str, leave_out: Iterable[str], context: int, prefix: str = ""
) -> bytes:
    """A diff that no git version or setting changes. `prefix` goes before each path."""
    options = [
        *_DIFF_OPTIONS,
        f"-U{context}",
        f"--src-prefix=a/{prefix}",
        f"--dst-prefix=b/{prefix}",
    ]
    paths = [f":(exclude,literal){path}" for path in leave_out]
    config = {"diff.suppressBlankEmpty": "false"}
    return git.run(repo, "diff-tree", *options, old, new, "--", *paths, config=config).stdout


def apply_to_index(repo: Path, index: Path, data: bytes, options: Sequence[str]) -> process.Result:
    return git.run(repo, "apply", "--cached", *options, stdin=data, index=index, check=False)


def is_applied(repo: Path, index: Path, data: bytes, options: Sequence[str]) -> bool:
    """Whether the diff could be taken back out of the index."""
    return not apply_to_index(repo, index, data, [*options, "--check", "-R"]).returncode


def named_blobs(repo: Path, data: bytes, options: Sequence[str]) -> dict[str, git.Entry]:
    """The files that a diff's `index` lines say it was made from. Empty unless `repo` has all."""
    with files.scratch() as folder:
        index = folder / "index"
        git.run(repo, "apply", *options, f"--build-fake-ancestor={index}", stdin=data, check=False)
        found = git.list_index(repo, index)
    return found if all(git.has_object(repo, one.oid) for one in found.values()) else {}


def index_lines(repo: Path, index: Path) -> set[bytes]:
    """A quick form of the index, for `index_edits`."""
    return set(git.run(repo, "ls-files", "--stage", "-z", index=index).stdout.split(b"\0"))


def index_edits(before: set[bytes], after: set[bytes]) -> Edits:
    edits: dict[str, git.Entry | None] = {}
    for line in (*(before - after), *(after - before)):
        facts, _, path = os.fsdecode(line).partition("\t")
        edits[path] = git.Entry(*facts.split()[:2]) if line in after else None
    return edits


def commit_steps(
    repo: Path, parent: str, steps: Sequence[Step], committer: git.Identity
) -> list[str]:
    """The commits that `git commit-tree` would give, one on another, from a single process.

    Only the folders on the way to an edit are read.
    """
    ref = b"refs/torchpatch/never-written"
    script = [b"reset %b\nfrom %b\n" % (ref, parent.encode())]
    for mark, step in enumerate(steps, 1):
        script.append(b"commit %b\nmark :%d\n" % (ref, mark))
        for role, who in (("author", step.author), ("committer", committer)):
            script.append(_as_utf8(f"{role} {_signature(who.name, who.email)} {who.date}\n"))
        message = _as_utf8(step.message)
        script.append(b"data %d\n%b\n" % (len(message), message))
        for path, entry in sorted(step.edits.items(), key=lambda edit: edit[1] is not None):
            name = re.sub(rb'["\\\n]', lambda one: b"\\%03o" % ord(one[0]), os.fsencode(path))
            action = f"M {entry.mode} {entry.oid}" if entry else "D"
            script.append(b'%b "%b"\n' % (action.encode(), name))
        script.append(b"\nget-mark :%d\n" % mark)
    script.append(b"reset %b\n\n" % ref)
    command = ["fast-import", "--quiet", "--depth=0", "--date-format=raw-permissive"]
    printed = git.run(repo, *command, stdin=b"".join(script), config={"pack.compression": "1"})
    return printed.stdout.decode().split()


@functools.cache
def _signature(name: str, email: str) -> str:
    """`name <email>` less the characters that git trims from them, which vary by its version."""
    env = git.Identity(name, email, "0 +0000").variables("AUTHOR")
    said = git.run(Path("/"), "var", "GIT_AUTHOR_IDENT", env=env).stdout
    return os.fsdecode(said).rsplit(" ", 2)[0]


def _as_utf8(text: str) -> bytes:
    """As in any commit of git's, bytes that are no character are taken for Latin-1."""
    if "\0" in text:
        raise Failure("a commit's message cannot hold a NUL byte")
    return _NO_CHARACTER.sub(lambda one: os.fsencode(one[0]).decode("latin-1"), text).encode()


def copy_blobs(source: Path, destination: Path, entries: Iterable[git.Entry | None]) -> None:
    wanted = [one.oid for one in entries if one and one.mode != git.SUBMODULE]
    for data in git.read_blobs(source, wanted):
        git.write_blob(destination, data)


def set_ref(repo: Path, ref: str, commit: str, why: str, *old: str) -> None:
    """The reflog keeps what the ref was. With `old`, it must still be that."""
    git.run(repo, "update-ref", "--create-reflog", "-m", why, ref, commit, *old)


def branch(repo: Path) -> str | None:
    """The full name of the branch that HEAD is on."""
    return os.fsdecode(git.run(repo, "symbolic-ref", "-q", "HEAD", check=False).stdout)[:-1] or None


def detach(repo: Path) -> None:
    git.run(repo, "update-ref", "--no-deref", "HEAD", "HEAD")


def check_out(repo: Path, commit: str) -> None:
    """Detach HEAD at `commit`, discarding any edit."""
    git.run(repo, "checkout", "--quiet", "--force", "--detach", commit)


def refresh_index(repo: Path, index: Path) -> None:
    git.run(repo, "update-index", "-q", "--refresh", index=index, check=False, user_config=True)


def uncommitted(repo: Path, *, everything: bool = True) -> list[str]:
    """The paths that differ from HEAD. Untracked files and submodules count in `everything`."""
    options = (
        ["--untracked-files=all", "--ignore-submodules=none"]
        if everything
        else ["--untracked-files=no", "--ignore-submodules=all"]
    )
    command = ["status", "--porcelain", "-z", "--no-renames", *options]
    printed = git.run(repo, *command, env={"GIT_OPTIONAL_LOCKS": "0"}, user_config=True).stdout
    return [line[3:] for line in git.fields(printed)]


def untracked(repo: Path) -> list[str]:
    """Ignored files too."""
    return git.fields(git.run(repo, "ls-files", "--others", "-z").stdout)


def as_the_user_sees(repo: Path, name: str, found: git.Entry, known_mode: str) -> git.Entry:
    """The entry for a file on disk, through core.autocrlf and core.fileMode."""
    modes = git.run(repo, "config", "--bool", "core.fileMode", check=False, user_config=True)
    oid = git.run(repo, "hash-object", "--", name, user_config=True).stdout.decode().strip()
    return git.Entry(known_mode if modes.stdout.strip() == b"false" else found.mode, oid)


def own_identity(folder: Path) -> git.Identity | None:
    """Whom the user has told git to name as the author of a commit made in `folder`."""
    env = {name: text for name, text in os.environ.items() if name.startswith("GIT_AUTHOR_")}
    config = {"user.useConfigOnly": "true"}
    said = git.run(
        folder, "var", "GIT_AUTHOR_IDENT", check=False, env=env, config=config, user_config=True
    )
    found = re.fullmatch(r"(.+) <(.+)> (.+)\n", said.stdout.decode(errors="replace"))
    return git.Identity(*found.groups()) if found else None


def set_origin(repo: Path, url: str) -> None:
    git.run(repo, "config", "remote.origin.url", url)
    git.run(repo, "config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")


def first_checkout(repo: Path, commit: str) -> None:
    """Give a new repository its files, and its branch a commit."""
    git.run(repo, "reset", "--quiet", "--hard", commit)


def is_ignored(repo: Path, name: str) -> bool:
    return git.run(repo, "check-ignore", "--quiet", name, check=False).returncode == 0
