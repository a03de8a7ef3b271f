"""git's operations on other repositories. None waits for ever, and none stores a password."""

import os
import posixpath
import re
import select
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from torchpatch import git, log, process
from torchpatch.errors import Failure

PATIENCE = 60
"""Seconds for which a server may stay silent."""
_LOGIN = re.compile(r"(?i)^((?:https?|ftps?)://)[^/]*@([^/]*)")
_RECEIVED = re.compile(rb"Receiving objects: 100%")
_PROGRESS = re.compile(rb"(?m)^(remote: )?(\w+ (objects|deltas):|Total \d).*\n")


class Submodule(NamedTuple):
    name: str
    url: str


def without_login(url: str) -> str:
    return _LOGIN.sub(r"\1\2", url)


def is_local(url: str) -> bool:
    return url.startswith(("/", "file:"))


def fetch(
    repo: Path, url: str | Path, *refspecs: str, depth: int | None = None, trusted: bool = True
) -> process.Result:
    """Fetch with the user's settings. A `url` that only a .gitmodules names is not `trusted`."""
    options = ["--no-recurse-submodules", "--no-tags", "--no-write-fetch-head", "--update-shallow"]
    options += [f"--depth={depth}"] if depth else []
    # Only when it keeps a pack does git report how the download goes.
    config = {"fetch.unpackLimit": "1"}
    if login := _LOGIN.match(str(url)):
        config[f"url.{login[0]}.insteadOf"] = login[1] + login[2]
    arguments = ["fetch", "--progress", *options, "--", without_login(str(url)), *refspecs]
    return _watched(repo, arguments, config, {} if trusted else {"GIT_PROTOCOL_FROM_USER": "0"})


def copy(source: Path, revision: str, repo: Path, ref: str) -> None:
    """Bring a revision from a repository on this machine into `repo`, as `ref`."""
    result = fetch(repo, source, f"+{revision}:{ref}")
    if result.returncode:
        raise Failure(f"could not copy {source} into {repo}", process.tail(result.stderr, 4))


def origin(repo: Path) -> str | None:
    return os.fsdecode(_config(repo, "--get", "remote.origin.url")).removesuffix("\0") or None


def submodules(repo: Path, tree: str, url: str) -> dict[str, Submodule]:
    """What `tree`'s .gitmodules lists, by path. `url` is that of `repo` itself."""
    pattern = r"^submodule\..*\.(path|url)$"
    listed = git.fields(_config(repo, f"--blob={tree}:.gitmodules", "--get-regexp", pattern))
    own = git.fields(_config(repo, "--get-regexp", r"^submodule\..*\.url$"))
    values = dict(one.partition("\n")[::2] for one in (*listed, *own))
    found = {}
    for key, path in values.items():
        if key.endswith(".path") and (given := values.get(key.removesuffix("path") + "url")):
            name = key.removeprefix("submodule.").removesuffix(".path")
            found[path] = Submodule(name, _resolved(given, url))
    return found


def check_out_submodule(repo: Path, path: str, name: str, clone: Path) -> None:
    """Check it out from the local `clone`, and leave it as if it had come from its own URL."""
    config = {"protocol.file.allow": "always", f"submodule.{name}.url": str(clone)}
    git.run(repo, "submodule", "--quiet", "init", "--", path)
    git.run(repo, "submodule", "--quiet", "update", "--checkout", "--", path, config=config)
    git.run(repo, "submodule", "--quiet", "sync", "--", path)


def update_submodules(repo: Path, *, offline: bool) -> process.Result:
    """Move the checked-out submodules to their recorded commits, unless that would lose an edit."""
    # git allows local submodules only when told to; a local mirror has no other kind.
    config = {"protocol.file.allow": "always"} if is_local(origin(repo) or "") else {}
    arguments = ["submodule", "update", "--progress", "--recursive"]
    return _watched(repo, arguments, config, {"GIT_ALLOW_PROTOCOL": "file"} if offline else {})


def _resolved(url: str, parent: str) -> str:
    if not url.startswith(("./", "../")):
        return url
    host = re.match(r"[^/]*://[^/]*|[^/]*:|", parent)
    assert host
    return host[0] + posixpath.normpath(posixpath.join(parent[host.end() :], url))


def _config(repo: Path, *arguments: str) -> bytes:
    return git.run(repo, "config", "-z", *arguments, check=False).stdout


def _watched(
    repo: Path, arguments: list[str], config: Mapping[str, str], env: Mapping[str, str]
) -> process.Result:
    """Run git where it can ask for a password, and end it when it reports nothing for long."""
    # This ends git's HTTP helper, which would otherwise outlive it.
    slow = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": str(PATIENCE + 1)}
    variables = git.environment(user_config=True, config={**slow, **config}) | dict(env)
    printed = b""
    with subprocess.Popen(
        ["git", *arguments],
        cwd=repo,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as child:
        assert child.stdout
        status = None
        while True:
            # Checking a pack that has arrived is local work, and can be long and silent.
            patience = PATIENCE * (10 if _RECEIVED.search(printed) else 1)
            if not select.select([child.stdout], [], [], patience)[0]:
                child.terminate()
                printed += b"\nThe server sent nothing for %d seconds.\n" % patience
                status = process.TIMED_OUT
                break
            if not (more := os.read(child.stdout.fileno(), 1 << 16)):
                break
            printed += more
    said = log.without_secrets(os.fsdecode(_PROGRESS.sub(b"", printed)))
    return subprocess.CompletedProcess(
        arguments, status or child.returncode, b"", os.fsencode(said)
    )
