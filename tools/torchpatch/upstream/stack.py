"""Replays the chosen patches on the remote's branch, in a clone kept for that."""

from collections.abc import Sequence
from pathlib import Path

from torchpatch import files, git, log, process
from torchpatch.author.commits import Commit, read_commits
from torchpatch.author.replay import Replay, Stopped
from torchpatch.errors import NOT_SENT, Failure
from torchpatch.git import editing, rebasing, remotes
from torchpatch.tree import state as states
from torchpatch.tree.rebasing import leave_git, running_file
from torchpatch.upstream.ghstack import Remote


def replay_on(
    remote: Remote, repo: Path, picks: Sequence[Commit], *, offline: bool
) -> tuple[str, list[Commit]]:
    """The remote's commit, and the stack on it. A resolved conflict is carried on from."""
    file, ids = states.folder(repo) / "submit.json", [pick.id for pick in picks]
    record, wanted = files.read_json(file), files.digest(remote.url, remote.branch, *ids)
    resuming = record.get("wanted") == wanted and rebasing.under_way(repo)
    if not resuming:
        rebasing.break_locks(repo)
        if git.resolve(repo, "HEAD") and (rebasing.under_way(repo) or editing.uncommitted(repo)):
            leave_git(repo)
        running_file(repo).unlink(missing_ok=True)
    onto = record["onto"] if resuming else _fetch(remote, repo, offline)
    if (record.get("wanted"), record.get("onto")) == (wanted, onto) and record.get("head"):
        return onto, read_commits(repo, onto, record["head"])
    merging = Replay(repo, onto, ids, lambda commit, how: log.info(f"{commit.name}: {how}"))
    if not resuming:
        files.write_json(file, {"wanted": wanted, "onto": onto})
        editing.check_out(repo, onto)
        merging.plan(picks)
    try:
        commits = merging.run()
    except Stopped as stop:
        raise Failure(
            f"{stop.commit.name} conflicts with the remote's {remote.branch}",
            *stop.advice,
            "Nothing was sent, and the patch file stays as it is.",
            f"Resolve that in {repo}, `git add` the files, and run this again.",
            "Or choose other patches with PATCH.",
        ) from None
    head = commits[-1].id if commits else onto
    editing.set_ref(repo, states.OWN_REFS + "replayed", head, "torchpatch")
    files.write_json(file, {"wanted": wanted, "onto": onto, "head": head})
    return onto, commits


def _fetch(remote: Remote, repo: Path, offline: bool) -> str:
    if offline and not remote.is_local:
        raise Failure(f"OFFLINE=1 forbids fetching from {remote.url}")
    log.info(f"Fetching {remote.branch} from {remote.url}")
    editing.set_origin(repo, remotes.without_login(remote.url))
    ref = f"refs/remotes/origin/{remote.branch}"
    result = remotes.fetch(repo, remote.url, f"+refs/heads/{remote.branch}:{ref}")
    if result.returncode or not (commit := git.resolve(repo, ref)):
        raise Failure(
            f"could not fetch {remote.branch} from {remote.url}",
            process.tail(result.stderr, 3),
            f"{NOT_SENT} Check REMOTE and REMOTE_BRANCH.",
        )
    return commit
