"""Runs ghstack, and explains its refusals."""

import json
from dataclasses import dataclass
from pathlib import Path

from torchpatch import environments, git, process
from torchpatch.cache import Cache
from torchpatch.errors import Failure

REHEARSAL_HOST = "rehearsal.invalid"
REHEARSAL_FILE = "pull-requests.json"
TRAILERS = ("ghstack-source-id", "ghstack-comment-id", "Pull-Request")

_ADVICE = {
    "is not set up": "Sign in once with: {program} auth",
    "repository that is a fork": "ghstack cannot use a fork: set REMOTE to PyTorch's own "
    "repository, for which you need write access.",
    "determine repo owner": "Set REMOTE to a GitHub address, or to a local repository to rehearse.",
    "[E001]": "Set REMOTE to the repository's SSH address.",
    "another source has updated": "Someone has changed a pull request since its patch was sent. "
    "Bring their change and its ghstack-source-id into the patch, or overwrite it with FORCE=1.",
    "closed PR": "If it was merged, leave the patch out with PATCH. To open a new pull request, "
    "delete the patch's Pull-Request and ghstack-source-id lines, and set it to Pending.",
    "ghstack unlink": "To open a new pull request, delete the patch's Pull-Request and "
    "ghstack-source-id lines, and set it to Pending.",
}


@dataclass(frozen=True)
class Remote:
    url: str
    branch: str

    @property
    def is_local(self) -> bool:
        return Path(self.url).is_absolute()


@dataclass(frozen=True)
class Flags:
    draft: bool = False
    update_fields: bool = False
    force: bool = False


def prepare(cache: Cache) -> Path:
    """The interpreter that has ghstack. `make fetch` calls this too."""
    return environments.named(cache, "ghstack")


def submit(cache: Cache, repo: Path, remote: Remote, who: git.Identity, flags: Flags) -> None:
    """Send `repo`'s commits above the remote's branch. HEAD gets the pull requests' trailers."""
    python = prepare(cache)
    rehearsal = remote.is_local and git.private_path(Path(remote.url), REHEARSAL_FILE)
    options = vars(flags) | {
        "base_opt": remote.branch,
        "rehearsal": str(rehearsal) if rehearsal else None,
        "rehearsal_host": REHEARSAL_HOST,
    }
    env = git.environment(user_config=True, config={"user.name": who.name, "user.email": who.email})
    # ghstack caches what it has learnt of a repository, and REMOTE may have changed.
    git.private_path(repo, "ghstack-repo-info.json").unlink(missing_ok=True)
    script = Path(__file__).with_name("run_ghstack.py")
    result = process.run(
        [python, "-I", script, json.dumps(options)], cwd=repo, env=env, check=False
    )
    if result.returncode:
        said = process.tail(result.stderr)
        advice = [text for sign, text in _ADVICE.items() if sign in said][:1]
        program = python.with_name("ghstack")
        raise Failure("ghstack refused", said, *(text.format(program=program) for text in advice))
