"""Runs in ghstack's own environment: submits the current folder's stack.

Its argument is JSON. With `rehearsal` set, ghstack talks to its stand-in for GitHub, whose
pull requests are kept in that file between runs.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import ghstack.config
import ghstack.shell
import ghstack.submit

_KEPT = ("number", "title", "body", "closed", "baseRefName", "headRefName", "url")


async def submit(github: Any, **options: Any) -> None:
    shell = ghstack.shell.Shell(quiet=True)
    await ghstack.submit.main(msg=None, github=github, sh=shell, remote_name="origin", **options)


async def for_real(options: dict[str, Any]) -> None:
    from ghstack.github_real import RealGitHubEndpoint

    if not os.path.exists(ghstack.config.find_config_path()[0]):
        raise RuntimeError("ghstack is not set up")
    config = ghstack.config.read_config()
    github = RealGitHubEndpoint(
        oauth_token=config.github_oauth,
        proxy=config.proxy,
        github_url=config.github_url,
        max_retries=config.max_retries,
        initial_backoff_seconds=config.initial_backoff_seconds,
    )
    names = {"username": config.github_username, "github_url": config.github_url}
    try:
        await submit(github, reviewer=config.reviewer, label=config.label, **names, **options)
    finally:
        await github.aclose()


async def rehearse(file: Path, host: str, options: dict[str, Any]) -> None:
    from ghstack import github_fake as fake

    github = fake.FakeGitHubEndpoint()
    state = github.state
    kept: dict[str, Any] = {"fork": False, "pull_requests": []}
    if file.exists():
        kept |= json.loads(file.read_text())
    repo = state.repository("pytorch", "pytorch")
    repo.isFork = kept["fork"]
    repo.defaultBranchRef = fake.Ref(state.next_id(), options["base_opt"], repo.id, None)
    for fields in kept["pull_requests"]:
        key = state.next_id()
        state.next_pull_request_number(repo.id)
        state.pull_requests[key] = fake.PullRequest(
            id=key, _repository=repo.id, baseRef=None, headRef=None, **fields
        )
    names = {"repo_owner_opt": "pytorch", "repo_name_opt": "pytorch"}
    try:
        await submit(github, username="rehearsal", github_url=host, **names, **options)
    finally:
        kept["pull_requests"] = [
            {name: getattr(one, name) for name in _KEPT}
            | {"url": f"https://{host}/pytorch/pytorch/pull/{one.number}"}
            for one in state.pull_requests.values()
        ]
        file.write_text(json.dumps(kept, indent=2) + "\n")


def main() -> None:
    options = json.loads(sys.argv[1])
    file, host = options.pop("rehearsal"), options.pop("rehearsal_host")
    try:
        asyncio.run(rehearse(Path(file), host, options) if file else for_real(options))
    except EOFError:
        sys.exit("ghstack is not set up")
    except Exception as error:
        sys.exit(str(error) or repr(error))


if __name__ == "__main__":
    main()
