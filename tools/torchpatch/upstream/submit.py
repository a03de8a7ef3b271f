"""Sends patches upstream: replays them on the remote's branch, in a clone kept for that."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git, log, process
from torchpatch.author import render, replay, work
from torchpatch.author.commits import Commit, read_commits, reword, with_trailer, without_trailers
from torchpatch.errors import Failure
from torchpatch.series.load import Series
from torchpatch.series.mail import Change
from torchpatch.series.patch import Patch
from torchpatch.settings import Settings
from torchpatch.source.checkout import open_checkout
from torchpatch.tree import state as states
from torchpatch.tree.apply import apply, compute, keep_fork
from torchpatch.tree.chain import filename_trailer
from torchpatch.upstream import ghstack
from torchpatch.upstream.choose import status_word
from torchpatch.upstream.ghstack import REHEARSAL_HOST, TRAILERS, Flags, Remote

_OURS_ALONE = ("Upstream-Status", "Depends", "Prepares")


@dataclass(frozen=True)
class Request:
    """One pull request of the stack."""

    patch: Patch
    change: Change
    paths: tuple[str, ...]
    url: str | None
    """The pull request that it updates."""


@dataclass(frozen=True)
class Stack:
    repo: Path
    onto: str
    commits: tuple[Commit, ...]
    requests: tuple[Request, ...]


def find_remote(series: Series, url: str | None, branch: str) -> Remote:
    url = url or series.pin.repository
    if not url:
        raise Failure("base.toml names no repository to send the patches to", "Set REMOTE.")
    local = Path(url.removeprefix("file://")).expanduser()
    if ":" not in str(local) and not local.is_dir():
        raise Failure(f"REMOTE={url} does not exist", "Give a git URL, or a local repository.")
    return Remote(str(local.resolve()) if local.is_dir() else url, branch)


@contextlib.contextmanager
def replayed(
    settings: Settings, series: Series, chosen: Sequence[Patch], remote: Remote
) -> Iterator[Stack]:
    """Hold the chosen patches' commits on the remote's branch. Nothing is pushed."""
    checkout = open_checkout(settings.source, series.pin)
    repo = settings.workspace / "pytorch" / "submit"
    with states.locked(checkout.path), files.locked(repo.with_name(".submit.lock"), str(repo)):
        work.require_settled(checkout.path)
        state = states.read_state(checkout.path)
        work.require_exported(settings, checkout.path, state)
        applied = compute(series, keep_fork(settings.base, checkout, state), state)
        names = {filename_trailer(patch): patch for patch in chosen}
        chain = read_commits(checkout.path, f"{applied.checkout.base.commit}..{applied.head}")
        picks = [commit for commit in chain if commit.name in names]
        if not (repo / ".git").exists():
            git.init(repo, "submit")
        options = ["--quiet", "--update-shallow", "--no-tags", "--no-recurse-submodules"]
        git.run(repo, "fetch", *options, checkout.path, f"+{applied.head}:refs/torchpatch/series")
        onto, head = _replay(settings, repo, remote, [pick.id for pick in picks])
        originals = {(one.name, one.subject): one for one in picks}
        commits, requests = [], []
        for commit in read_commits(repo, f"{onto}..{head}"):
            if (commit.name, commit.subject) not in originals:
                raise Failure(
                    f"{repo} has the commit {commit.label}, which is none of the chosen patches",
                    "Nothing was sent. Delete that folder and run this again.",
                )
            patch = names[commit.name or ""]
            change = next(
                one for one in patch.changes if one.subject.split() == commit.subject.split()
            )
            paths = tuple(git.differences(repo, commit.parent, commit.tree))
            url = next((one for one in change.trailers.pull_requests if _counts(one, remote)), None)
            commits.append(commit)
            requests.append(Request(patch, change, paths, url))
        yield Stack(repo, onto, tuple(commits), tuple(requests))


def _counts(url: str, remote: Remote) -> bool:
    return remote.is_local or REHEARSAL_HOST not in url


def _replay(settings: Settings, repo: Path, remote: Remote, picks: list[str]) -> tuple[str, str]:
    """Return the remote's commit and the stack's top. A resolved conflict is carried on from."""
    file = states.folder(repo) / "submit.json"
    record, wanted = files.read_json(file), [remote.url, remote.branch, *picks]
    unfinished = git.unfinished_operation(repo)
    try:
        if unfinished and record.get("wanted") == wanted:
            onto = record["onto"]
            replay.resume(repo, _tell)
        else:
            if unfinished:
                replay.abort(repo)
            onto = _fetch(settings, repo, remote)
            same = (record.get("wanted"), record.get("onto")) == (wanted, onto)
            if same and record.get("head"):
                return onto, record["head"]
            files.write_json(file, {"wanted": wanted, "onto": onto})
            git.run(repo, "checkout", "--quiet", "--force", "--detach", onto)
            replay.begin(repo, onto, picks, _tell)
        originals = {one.name: one for pick in picks for one in read_commits(repo, "-1", pick)}
        commits = read_commits(repo, f"{onto}..HEAD")
        needed = [
            one.id
            for one in commits
            if not replay.adds_only_its_tests(repo, one, originals.get(one.name, one))
        ]
        if len(needed) < len(commits):
            replay.begin(repo, onto, needed, _tell)
    except replay.Stopped as stop:
        raise Failure(
            f"{stop.commit.name} conflicts with the remote's {remote.branch}",
            *stop.advice,
            "Nothing was sent, and the patch file stays as it is.",
            f"Resolve that in {repo}, `git add` the files, and run this again.",
            "Or choose other patches with PATCH.",
        ) from None
    head = git.text(repo, "rev-parse", "HEAD")
    git.run(repo, "update-ref", "refs/torchpatch/replayed", head)
    files.write_json(file, {"wanted": wanted, "onto": onto, "head": head})
    return onto, head


def _tell(commit: Commit, how: str) -> None:
    log.info(f"{commit.name}: {how}")


def _fetch(settings: Settings, repo: Path, remote: Remote) -> str:
    if settings.cache.offline and not remote.is_local:
        raise Failure(f"OFFLINE=1 forbids fetching from {remote.url}")
    log.info(f"Fetching {remote.branch} from {remote.url}")
    git.run(repo, "config", "remote.origin.url", remote.url)
    git.run(repo, "config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
    ref = f"refs/remotes/origin/{remote.branch}"
    options = ["--quiet", "--update-shallow", "--no-tags", "--no-recurse-submodules", "origin"]
    spec = f"+refs/heads/{remote.branch}:{ref}"
    result = git.run(repo, "fetch", *options, spec, check=False, user_config=True)
    if result.returncode:
        raise Failure(
            f"could not fetch {remote.branch} from {remote.url}",
            process.tail(result.stderr, 3),
            "Nothing was sent. Check REMOTE and REMOTE_BRANCH.",
        )
    return git.text(repo, "rev-parse", ref)


def send(settings: Settings, stack: Stack, remote: Remote, flags: Flags) -> list[str]:
    """Submit the stack, and note each pull request in its patch file. Return their addresses."""
    repo, parent = stack.repo, stack.onto
    for commit, request in zip(stack.commits, stack.requests, strict=True):
        body = without_trailers(commit.body, _OURS_ALONE + (() if request.url else TRAILERS))
        parent = reword(repo, dataclasses.replace(commit, name=None), body, parent).id
    git.run(repo, "checkout", "--quiet", "--force", "--detach", parent)
    try:
        ghstack.submit(settings, repo, remote, flags)
    finally:
        sent = [commit.as_change() for commit in read_commits(repo, f"{stack.onto}..HEAD")]
        _write_back(stack.requests, sent)
    return [url for change in sent for url in change.trailers.pull_requests[-1:]]


def _write_back(requests: Sequence[Request], sent: Sequence[Change]) -> None:
    updated = {
        request.change: _with_pull_request(request, change)
        for request, change in zip(requests, sent, strict=True)
        if change.trailers.pull_requests
    }
    for patch in {request.patch.path: request.patch for request in requests}.values():
        changes = tuple(updated.get(change, change) for change in patch.changes)
        if changes != patch.changes:
            data = render.render(changes)
            files.write(patch.path, data.replace(b"\n", b"\r\n") if patch.saved_with_crlf else data)


def _with_pull_request(request: Request, sent: Change) -> Change:
    body = request.change.body
    if status_word(request.patch) in ("", "Pending", "Submitted"):
        body = with_trailer(
            body, "Upstream-Status", f"Submitted [{sent.trailers.pull_requests[-1]}]"
        )
    for key in TRAILERS:
        for value in sent.trailers.values(key)[-1:]:
            body = with_trailer(body, key, value)
    return dataclasses.replace(request.change, body=body)


def refresh_checkout(settings: Settings, series: Series) -> None:
    """Give the checkout's commits the new trailers, so that an amend keeps them."""
    try:
        if states.read_state(open_checkout(settings.source, series.pin).path):
            apply(settings.selection, settings.source)
    except Failure as error:
        log.warn(f"the checkout lacks the new trailers: {error.cause}")
