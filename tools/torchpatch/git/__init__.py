"""Speaks git: plain functions that know nothing of the project."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from torchpatch import files, process
from torchpatch.errors import Failure

FILE, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"

# A repository's own configuration cannot be switched off, so these override it.
_NEUTRAL = {
    "apply.ignoreWhitespace": "no",
    "apply.whitespace": "nowarn",
    "commit.gpgSign": "false",
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "core.safecrlf": "false",
    "core.splitIndex": "false",
    "gc.auto": "0",
    "i18n.commitEncoding": "UTF-8",
    "i18n.logOutputEncoding": "UTF-8",
    "log.showSignature": "false",
    "maintenance.auto": "false",
}
_USER_VARIABLES = (
    "GIT_ASKPASS", "GIT_CONFIG_", "GIT_HTTP_", "GIT_PROXY_", "GIT_SSH", "GIT_SSL_",
    "GIT_TERMINAL_PROMPT",
)  # fmt: skip


class Entry(NamedTuple):
    mode: str
    oid: str


@dataclass(frozen=True)
class Identity:
    name: str
    email: str
    date: str
    """Seconds since 1970 and a zone, as in `946684800 +0000`."""

    def variables(self, role: str) -> dict[str, str]:
        return {
            f"GIT_{role}_NAME": self.name,
            f"GIT_{role}_EMAIL": self.email,
            f"GIT_{role}_DATE": f"@{self.date}",
        }


def environment(
    *, user_config: bool = False, config: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Variables under which git behaves alike for everyone.

    `user_config` lets the user's own settings in: for credentials, mirrors and proxies,
    and to see a work tree as they do.
    """
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or (user_config and name.startswith(_USER_VARIABLES))
    }
    pairs = [*_NEUTRAL.items(), *(config or {}).items()]
    if not user_config:
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        pairs += [("core.attributesFile", os.devnull), ("core.excludesFile", os.devnull)]
        pairs += [("safe.directory", folder) for folder in _trusted_folders()]
    given = env.get("GIT_CONFIG_COUNT", "")
    first = int(given) if given.isdigit() else 0
    for number, (key, value) in enumerate(pairs, first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    env["GIT_CONFIG_COUNT"] = str(first + len(pairs))
    return env | {"GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C", "TZ": "UTC"}


@functools.cache
def _trusted_folders() -> list[str]:
    command = ["git", "config", "--get-all", "safe.directory"]
    listed = process.run(command, cwd=Path("/"), env=environment(user_config=True), check=False)
    return os.fsdecode(listed.stdout).splitlines()


@functools.cache
def require_recent_git() -> None:
    """Older ones ignore the variables that shut out the user's configuration."""
    printed = process.output(["git", "--version"])
    if tuple(map(int, re.findall(r"\d+", printed)[:2])) < (2, 32):
        raise Failure(
            f"torchpatch needs git 2.32 or later, and this is {printed}",
            "Without root: conda install -c conda-forge git",
        )


def run(
    repo: Path,
    *arguments: str | Path,
    stdin: bytes = b"",
    check: bool = True,
    index: Path | None = None,
    env: Mapping[str, str] | None = None,
    config: Mapping[str, str] | None = None,
    user_config: bool = False,
) -> process.Result:
    variables = environment(user_config=user_config, config=config) | dict(env or {})
    if index:
        variables["GIT_INDEX_FILE"] = str(index)
    return process.run(["git", *arguments], cwd=repo, env=variables, stdin=stdin, check=check)


def text(repo: Path, *arguments: str | Path, index: Path | None = None) -> str:
    return os.fsdecode(run(repo, *arguments, index=index).stdout).removesuffix("\n")


def fields(printed: bytes) -> list[str]:
    """Split the output of a command run with -z."""
    return os.fsdecode(printed).split("\0")[:-1]


def init(repo: Path, branch: str = "torchpatch", *, bare: bool = False) -> None:
    repo.mkdir(parents=True, exist_ok=True)
    run(repo, "init", "--quiet", "--template=", "-b", branch, *(["--bare"] if bare else []))


@contextlib.contextmanager
def creating(repo: Path, *, bare: bool = False) -> Iterator[Path]:
    """Yield a new repository to fill, which becomes `repo` if all goes well."""
    with files.replacing(repo) as partial:
        init(partial, bare=bare)
        yield partial


def top_level(folder: Path) -> Path | None:
    """The root of the work tree that holds `folder`, if any."""
    result = run(folder, "rev-parse", "--show-toplevel", check=False)
    if b"dubious ownership" in result.stderr:
        raise Failure(f"git does not trust {folder}", process.tail(result.stderr))
    return None if result.returncode else Path(os.fsdecode(result.stdout).removesuffix("\n"))


def private_path(repo: Path, name: str) -> Path:
    """Where this work tree keeps `name` inside its git folder."""
    return repo / text(repo, "rev-parse", "--git-path", name)


def resolve(repo: Path, revision: str) -> str | None:
    """The id of the commit that `revision` names, if the repository has it."""
    options = ["--verify", "--quiet", "--end-of-options"]
    result = run(repo, "rev-parse", *options, f"{revision}^{{commit}}", check=False)
    return None if result.returncode else result.stdout.decode().strip()


def tree_of(repo: Path, revision: str) -> str:
    return text(repo, "rev-parse", f"{revision}^{{tree}}")


def is_ancestor(repo: Path, ancestor: str, descendant: str) -> bool:
    asked = run(repo, "merge-base", "--is-ancestor", ancestor, descendant, check=False)
    return asked.returncode == 0


def unfinished_operation(repo: Path) -> str | None:
    """The name of the git command that stopped half-way here, if one did."""
    folder = Path(text(repo, "rev-parse", "--absolute-git-dir"))
    markers = {
        "rebase-apply/applying": "am",
        "rebase-apply": "rebase",
        "rebase-merge": "rebase",
        "MERGE_HEAD": "merge",
        "CHERRY_PICK_HEAD": "cherry-pick",
        "REVERT_HEAD": "revert",
    }
    return next((name for marker, name in markers.items() if (folder / marker).exists()), None)


def list_tree(repo: Path, tree: str, *, folders: bool = False) -> dict[str, Entry]:
    """Its files and submodules, or with `folders` its folders and submodules."""
    entries = {}
    for line in fields(
        run(repo, "ls-tree", "-rdz" if folders else "-rz", "--full-tree", tree).stdout
    ):
        facts, _, path = line.partition("\t")
        mode, _, oid = facts.split()
        entries[path] = Entry(mode, oid)
    return entries


def gitlinks(entries: Mapping[str, Entry]) -> dict[str, str]:
    """The commit of each submodule among them."""
    return {path: entry.oid for path, entry in entries.items() if entry.mode == SUBMODULE}


def list_index(repo: Path, index: Path | None = None) -> dict[str, Entry]:
    entries = {}
    for line in fields(run(repo, "ls-files", "--stage", "-z", index=index).stdout):
        facts, _, path = line.partition("\t")
        mode, oid, stage = facts.split()
        entries[path] = Entry(mode if stage == "0" else "unmerged", oid)
    return entries


def differences(repo: Path, old: str, new: str) -> dict[str, tuple[Entry | None, Entry | None]]:
    """Each path that differs between two trees, with what it was and what it becomes."""
    command = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new]
    listed = fields(run(repo, *command).stdout)
    changes = {}
    for facts, path in zip(listed[::2], listed[1::2], strict=True):
        old_mode, new_mode, old_oid, new_oid, status = facts[1:].split()
        changes[path] = (
            None if status == "A" else Entry(old_mode, old_oid),
            None if status == "D" else Entry(new_mode, new_oid),
        )
    return changes


def read_blob(repo: Path, name: str) -> bytes:
    """`name` is an id, or `commit:path`."""
    return run(repo, "cat-file", "blob", name).stdout


def has_object(repo: Path, name: str) -> bool:
    return run(repo, "cat-file", "-e", name, check=False).returncode == 0


def read_blobs(repo: Path, oids: Iterable[str]) -> Iterator[bytes]:
    """Yield each blob's bytes, one in memory at a time."""
    with process.spawn(
        ["git", "cat-file", "--batch"],
        cwd=repo,
        env=environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        merge_stderr=False,
    ) as child:
        assert child.stdin and child.stdout
        for oid in oids:
            child.stdin.write(os.fsencode(oid) + b"\n")
            child.stdin.flush()
            header = child.stdout.readline().split()
            if len(header) != 3:
                raise Failure(f"{repo} lacks the git object {oid}", "Check it with: git fsck")
            data = child.stdout.read(int(header[2]))
            child.stdout.read(1)
            yield data


def write_blob(repo: Path, data: bytes) -> str:
    return run(repo, "hash-object", "-w", "--stdin", stdin=data).stdout.decode().strip()


@contextlib.contextmanager
def temporary_index(repo: Path, tree: str | None = None) -> Iterator[Path]:
    """An index of our own: of `tree`, or else a copy of the work tree's."""
    with files.scratch() as folder:
        index = folder / "index"
        if tree:
            run(repo, "read-tree", tree, index=index, config={"core.sparseCheckout": "false"})
        else:
            shutil.copy2(private_path(repo, "index"), index)
        yield index


def update_index(repo: Path, index: Path, entries: Mapping[str, Entry | None]) -> None:
    """Set each path's entry; None removes it."""
    lines = [f"0 {'0' * 40}\t{path}\0" for path, entry in entries.items() if entry is None]
    lines += [f"{entry.mode} {entry.oid}\t{path}\0" for path, entry in entries.items() if entry]
    command = ["update-index", "--add", "--replace", "-z", "--index-info"]
    run(repo, *command, stdin=os.fsencode("".join(lines)), index=index)


def write_tree(repo: Path, index: Path) -> str:
    return text(repo, "write-tree", index=index)


def snapshot(repo: Path) -> str:
    """A tree of the work tree as it is, with edits and files that git does not ignore."""
    with temporary_index(repo) as index:
        run(repo, "add", "--all", index=index, user_config=True)
        return write_tree(repo, index)


def commit_tree(
    repo: Path, tree: str, parent: str, message: bytes, author: Identity, committer: Identity
) -> str:
    env = author.variables("AUTHOR") | committer.variables("COMMITTER")
    made = run(repo, "commit-tree", tree, "-p", parent, stdin=message, env=env)
    return made.stdout.decode().strip()


def import_root_commit(
    repo: Path, ref: str, message: str, author: Identity, contents: Iterable[tuple[str, str, bytes]]
) -> str:
    """Make a commit without parents from (path, mode, data), untouched by any conversion."""
    with tempfile.TemporaryFile() as errors:
        command = ["git", "fast-import", "--quiet", "--force", "--done", "--depth=0"]
        env = environment(config={"pack.compression": "1"})
        with process.spawn(
            command, cwd=repo, env=env, stdin=subprocess.PIPE, stdout=errors.fileno()
        ) as child:
            assert child.stdin
            with contextlib.suppress(BrokenPipeError):
                who = f"{author.name} <{author.email}> {author.date}"
                child.stdin.write(f"reset {ref}\ncommit {ref}\ncommitter {who}\n".encode())
                _send_data(child.stdin, message.encode())
                for path, mode, data in contents:
                    child.stdin.write(os.fsencode(f"M {mode} inline {path}\n"))
                    _send_data(child.stdin, data)
                child.stdin.write(b"done\n")
                child.stdin.close()
            if child.wait():
                errors.seek(0)
                raise process.failed(command, errors.read())
    return text(repo, "rev-parse", ref)


def _send_data(stream: IO[bytes], data: bytes) -> None:
    stream.writelines([b"data %d\n" % len(data), data, b"\n"])
