"""Sends patches upstream, and remembers their pull requests."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git, log
from torchpatch.author import render, save
from torchpatch.author.commits import Commit, read_commits
from torchpatch.author.export import require_exported
from torchpatch.errors import NOT_SENT, Failure
from torchpatch.git import editing, remotes
from torchpatch.series import trailers
from torchpatch.series.load import Selection, Series
from torchpatch.series.mail import MAINTAINERS, Change
from torchpatch.series.patch import Patch
from torchpatch.source.base import Source
from torchpatch.source.checkout import locate, open_checkout
from torchpatch.tree import state as states
from torchpatch.tree.apply import apply, compute, keep_fork
from torchpatch.tree.chain import filename_trailer
from torchpatch.tree.rebasing import idle_state
from torchpatch.upstream import ghstack
from torchpatch.upstream.choose import Choice
from torchpatch.upstream.ghstack import REHEARSAL_HOST, TRAILERS, Flags, Remote
from torchpatch.upstream.stack import replay_on

_REHEARSED = "torchpatch-trailers.json"
"""In a local remote: what a real submit would have written into the patches."""


@dataclass(frozen=True)
class Pull:
    """One pull request of the stack."""

    patch: Patch
    commit: Commit
    paths: tuple[str, ...]
    key: str
    earlier: dict[str, str]
    """ghstack's trailers from the last time that it was sent to this remote."""

    @property
    def url(self) -> str | None:
        return self.earlier.get(trailers.PULL_REQUEST)


@dataclass(frozen=True)
class Stack:
    repo: Path
    remote: Remote
    onto: str
    choice: Choice
    pulls: tuple[Pull, ...]


def find_remote(url: str | None, branch: str) -> Remote:
    if not url:
        raise Failure("base.toml names no repository to send the patches to", "Set REMOTE.")
    local = Path(url.removeprefix("file://")).expanduser()
    if ":" not in str(local) and not local.is_dir():
        raise Failure(f"REMOTE={url} does not exist", "Give a git URL, or a local repository.")
    return Remote(str(local.resolve()) if local.is_dir() else url, branch)


@contextlib.contextmanager
def prepared(
    selection: Selection,
    source: Source,
    choose: Callable[[Series], Choice],
    url: str | None,
    branch: str,
) -> Iterator[Stack]:
    """Hold the chosen patches' commits on the remote's branch. Nothing is pushed."""
    repo = source.managed.with_name("submit")
    with contextlib.ExitStack() as locks:
        locks.enter_context(states.holding(source, to_make=True))
        locks.enter_context(files.locked(repo))
        if not (repo / ".git").exists():
            with files.replacing(repo) as partial:
                git.init(partial)
        locks.enter_context(states.locked(repo))
        _remember(repo)
        series = selection.load()
        choice, remote = choose(series), find_remote(url or series.pin.repository, branch)
        for patch in choice.chosen:
            if patch.trailers.merged_from:
                raise Failure(
                    f"{patch.name} has a `Pull Request resolved:` line: it marks a merged commit",
                    NOT_SENT,
                    "If upstream has the change, set `Upstream-Status: Backport [url]`.",
                    "If not, take that line out of the patch's message.",
                )
        if not choice.chosen:
            yield Stack(repo, remote, "", choice, ())
            return
        checkout = open_checkout(source, series.pin)
        locks.enter_context(states.locked(checkout.path))
        state = idle_state(checkout.path)
        require_exported(selection, checkout.path, state)
        applied = compute(series, keep_fork(source.fork, checkout, state), state)
        remotes.copy(checkout.path, applied.head, repo, "refs/torchpatch/series")
        names = {filename_trailer(patch): patch for patch in choice.chosen}
        chain = read_commits(repo, applied.checkout.base.commit, applied.head)
        picks = [commit for commit in chain if commit.name in names]
        onto, commits = replay_on(remote, repo, picks, offline=source.cache.offline)
        yield Stack(
            repo, remote, onto, choice, tuple(_pull(repo, remote, names, c) for c in commits)
        )


def _pull(repo: Path, remote: Remote, names: dict[str, Patch], commit: Commit) -> Pull:
    patch = names.get(commit.name or "")
    subjects = [" ".join(change.subject.split()) for change in patch.changes] if patch else []
    if patch is None or commit.subject not in subjects:
        raise Failure(
            f"{repo} has the commit {commit.label}, which is none of the chosen patches",
            f"{NOT_SENT} Delete that folder and run this again.",
        )
    key = _key(patch, subjects.index(commit.subject))
    earlier = _ghstacks(commit)
    if (REHEARSAL_HOST in earlier.get(trailers.PULL_REQUEST, "")) != remote.is_local:
        earlier = {}
    if remote.is_local:
        earlier = files.read_json(git.private_path(Path(remote.url), _REHEARSED)).get(key, earlier)
    return Pull(
        patch, commit, tuple(git.differences(repo, commit.parent, commit.tree)), key, earlier
    )


def _key(patch: Patch, number: int) -> str:
    return f"{patch.name} {number}"


def _ghstacks(commit: Commit) -> dict[str, str]:
    return {key: value for key in TRAILERS for value in commit.trailers.values(key)}


def sender(folder: Path, remote: Remote) -> git.Identity:
    """Upstream needs an author who can sign its agreement."""
    if found := editing.own_identity(folder):
        return found
    if remote.is_local:
        log.warn("git has no user.name and user.email, which a real submit needs")
        return MAINTAINERS
    raise Failure(
        "git does not know who you are, and the commits go upstream under your name",
        NOT_SENT,
        "Set user.name and user.email with `git config --global`.",
    )


def send(
    selection: Selection, source: Source, stack: Stack, who: git.Identity, flags: Flags
) -> list[str]:
    """Submit the stack, and return the pull requests' addresses."""
    repo, parent, remote = stack.repo, stack.onto, stack.remote
    for pull in stack.pulls:
        commit, was = pull.commit, pull.commit.author
        body = trailers.without(commit.body, (*trailers.OURS, *TRAILERS))
        if was.email not in (who.email, MAINTAINERS.email):
            body = trailers.appended(body, "Co-authored-by", f"{was.name} <{was.email}>")
        for key, value in pull.earlier.items():
            body = trailers.appended(body, key, value)
        message = f"{commit.subject}\n\n{body}".rstrip().encode() + b"\n"
        parent = git.commit_tree(repo, commit.tree, parent, message, who, who)
    editing.check_out(repo, parent)
    intent = {
        "onto": stack.onto,
        "keys": [pull.key for pull in stack.pulls],
        "folder": str(selection.folder),
        "extra": selection.extra and str(selection.extra),
        "rehearsal": remote.is_local and remote.url,
    }
    files.write_json(_intent_file(repo), intent)
    try:
        ghstack.submit(source.cache, repo, remote, who, flags)
    finally:
        urls = _remember(repo)
    try:
        # So that an amend in the checkout keeps the new trailers.
        if not remote.is_local and states.read_state(locate(source)):
            apply(selection, source)
    except Failure as error:
        log.warn(f"the checkout lacks the new trailers: {error.cause}")
    return urls


def _intent_file(repo: Path) -> Path:
    return states.folder(repo) / "sending.json"


def _remember(repo: Path) -> list[str]:
    """Note what ghstack made of the last stack, even if that run was cut off."""
    if not (intent := files.read_json(_intent_file(repo))):
        return []
    commits = read_commits(repo, intent["onto"], "HEAD")
    sent = dict(zip(intent["keys"], map(_ghstacks, commits), strict=False))
    sent = {key: values for key, values in sent.items() if trailers.PULL_REQUEST in values}
    if not intent["rehearsal"]:
        selection = Selection(Path(intent["folder"]), intent["extra"] and Path(intent["extra"]))
        with selection.writing():
            writes = {}
            for patch in selection.load().patches:
                changes = tuple(
                    _submitted(change, sent.get(_key(patch, number)))
                    for number, change in enumerate(patch.changes)
                )
                if changes != patch.changes:
                    writes[patch.path] = render.render(changes, patch)
            save.write(selection, repo, writes, {})
    elif Path(intent["rehearsal"]).is_dir():
        file = git.private_path(Path(intent["rehearsal"]), _REHEARSED)
        files.write_json(file, files.read_json(file) | sent)
    _intent_file(repo).unlink()
    return [values[trailers.PULL_REQUEST] for values in sent.values()]


def _submitted(change: Change, values: dict[str, str] | None) -> Change:
    if not values:
        return change
    body = change.body
    if change.trailers.standing in ("", "Pending", "Submitted"):
        values = {trailers.STATUS: f"Submitted [{values[trailers.PULL_REQUEST]}]"} | values
    for key, value in values.items():
        body = trailers.with_value(body, key, value)
    return dataclasses.replace(change, body=body)
