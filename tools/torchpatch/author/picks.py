"""Turns patch files into commits that git can merge, each on a tree that it applies to exactly."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchpatch import git, log
from torchpatch.author.baseline import Known
from torchpatch.errors import NOTHING_CHANGED
from torchpatch.git import editing, history
from torchpatch.series.mail import MAINTAINERS, Change
from torchpatch.series.patch import Patch
from torchpatch.series.trailers import FILENAME
from torchpatch.tree.chain import Conflict, build_chain, commit_change, filename_trailer
from torchpatch.tree.submodules import Provider, any_inside


def make_picks(
    repo: Path, base: str, patches: Sequence[Patch], earlier: Sequence[Known], provide: Provider
) -> dict[str, list[str]]:
    """The commits of each patch. `earlier` has them as they were last applied."""
    with contextlib.suppress(Conflict):
        return _chain(repo, base, patches, provide)
    last_commits = {one.name: one.commit for one in earlier}
    picks: dict[str, list[str]] = {}
    made = [base]
    for patch in patches:
        name = filename_trailer(patch)
        log.progress(f"Reading {patch.name}")
        for number, change in enumerate(patch.changes):
            back = len(patch.changes) - number
            then = (
                git.resolve(repo, f"{last_commits[name]}~{back}") if name in last_commits else None
            )
            made.append(_pick(repo, patch, change, _parents(repo, patch, change, made, then)))
            picks.setdefault(name, []).append(made[-1])
    return picks


def submodule_picks(
    repo: Path, onto: str, patches: Sequence[Patch], provide: Provider
) -> dict[str, list[str]]:
    """git cannot merge gitlinks, so patches to submodules are tried on the new base itself."""
    names = git.gitlinks(git.list_tree(repo, onto)).keys()
    inside = [one for one in patches if names and any_inside(one.paths, names)]
    with contextlib.suppress(Conflict):
        return _chain(repo, onto, inside, provide)
    return {}


def _chain(
    repo: Path, base: str, patches: Sequence[Patch], provide: Provider
) -> dict[str, list[str]]:
    links = build_chain(repo, base, patches, (), provide)
    commits = iter(history.between(repo, base, links[-1].commit) if links else ())
    return {filename_trailer(one): [next(commits).id for _ in one.changes] for one in patches}


def _parents(
    repo: Path, patch: Patch, change: Change, made: Sequence[str], then: str | None
) -> Iterator[str]:
    """The patch before, its parents whenever it was applied, the files it names, earlier ones."""
    yield from filter(None, [made[-1], then])
    applied = history.ever_saying(repo, made[0], f"{FILENAME}: {filename_trailer(patch)}")
    yield from (parent for commit in applied for parent in commit.parents)
    if named := editing.named_blobs(repo, change.diff, patch.listed.options):
        step = editing.Step(named, "Before the patch\n", MAINTAINERS)
        yield from editing.commit_steps(repo, made[-1], [step], MAINTAINERS)
    yield from reversed(made[:-1])


def _pick(repo: Path, patch: Patch, change: Change, parents: Iterator[str]) -> str:
    causes = []
    for parent in parents:
        try:
            return commit_change(repo, parent, patch, change)
        except Conflict as error:
            causes.append(error.cause)
    raise Conflict(
        patch,
        f"{causes[0]}, and this checkout never had the text that it was written against",
        NOTHING_CHANGED,
        "If you have edited base.toml, put the old pin back and give the new one as ONTO.",
        "If other patches have changed, run `make apply` on their old files first.",
        f"Or unlist it, and after `make apply` make it anew: git apply --reject {patch.path}",
    )
