"""torchpatch submit"""

import argparse

from torchpatch import log
from torchpatch.cli import options
from torchpatch.errors import Failure
from torchpatch.series.load import load_series
from torchpatch.settings import Settings
from torchpatch.upstream import submit
from torchpatch.upstream.choose import choose
from torchpatch.upstream.commits import some
from torchpatch.upstream.ghstack import Flags, Remote


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.variable(parser, "PATCH", "the patches to send (default: ours that upstream lacks)")
    options.variable(parser, "REMOTE", "upstream's git URL, or a local repository to rehearse on")
    options.variable(parser, "REMOTE_BRANCH", "its branch (default main)", default="main")
    options.switch(parser, "CONFIRM", "send the stack; without this it is only shown")
    options.switch(parser, "DRAFT", "open new pull requests as drafts")
    options.switch(parser, "UPDATE_FIELDS", "overwrite the pull requests' titles and descriptions")
    options.switch(parser, "FORCE", "overwrite what others have pushed to the pull requests")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    series = load_series(settings)
    remote = submit.find_remote(series, arguments.remote, arguments.remote_branch)
    selection = choose(series, options.words(arguments.patch), remote)
    if not arguments.patch:
        for name, reason in selection.left_out.items():
            print(f"Left out: {name} ({reason})")
    if not selection.chosen:
        return _nothing_to_send(arguments)
    print(f"Chosen: {' '.join(patch.name for patch in selection.chosen)}", flush=True)
    with submit.replayed(settings, series, selection.chosen, remote) as stack:
        for patch in selection.chosen:
            if all(request.patch is not patch for request in stack.requests):
                print(f"Left out: {patch.name} (upstream has it)")
        if not stack.requests:
            return _nothing_to_send(arguments)
        _show(stack, remote)
        if not arguments.confirm:
            print("\nNothing was sent. To send this stack, add CONFIRM=1")
            return 0
        flags = Flags(arguments.draft, arguments.update_fields, arguments.force)
        urls = submit.send(settings, stack, remote, flags)
        submit.refresh_checkout(settings, series)
    print()
    for request, url in zip(stack.requests, urls, strict=True):
        print(f"{'Updated' if request.url else 'Opened'} {url} for {request.patch.name}")
    log.info("The patch files now name their pull requests: commit them")
    return 0


def _nothing_to_send(arguments: argparse.Namespace) -> int:
    if arguments.confirm:
        raise Failure("there is nothing to send", "PATCH=name sends a patch whatever its status.")
    print("There is nothing to send.")
    return 0


def _show(stack: submit.Stack, remote: Remote) -> None:
    rehearsal = ", as a rehearsal on ghstack's stand-in for GitHub" if remote.is_local else ""
    print(f"\nThe stack for {remote.branch} ({stack.onto[:12]}) of {remote.url}{rehearsal}:")
    for number, request in enumerate(stack.requests, 1):
        private = ", from EXTRA" if request.patch.extra else ""
        action = f"updates {request.url}" if request.url else "new pull request"
        print(f"{number:>3}. {request.change.subject}")
        print(f"     {request.patch.name}{private}: {action}")
        print(f"     {some(request.paths, 20)}", flush=True)
