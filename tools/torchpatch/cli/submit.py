"""send patches upstream as a stack, with ghstack"""

from torchpatch import log
from torchpatch.author.commits import some
from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.upstream import submit
from torchpatch.upstream.choose import choose
from torchpatch.upstream.ghstack import Flags, Remote

PATCH = options.names(
    "PATCH", "the patches to send (default: ours that upstream lacks)", typed_only=True
)
REMOTE = options.value(
    "REMOTE", "upstream's git URL, or a local repository to rehearse on", str, typed_only=True
)
REMOTE_BRANCH = options.Option(
    "REMOTE_BRANCH", "its branch (default main)", str, "main", typed_only=True
)
CONFIRM = options.switch(
    "CONFIRM", "send the stack; without this it is only shown", typed_only=True
)
DRAFT = options.switch("DRAFT", "open new pull requests as drafts")
UPDATE_FIELDS = options.switch(
    "UPDATE_FIELDS", "overwrite the pull requests' titles and descriptions", typed_only=True
)
FORCE = options.switch(
    "FORCE", "overwrite what others have pushed to the pull requests", typed_only=True
)
OPTIONS = (PATCH, REMOTE, REMOTE_BRANCH, CONFIRM, DRAFT, UPDATE_FIELDS, FORCE)


def run(request: Request) -> int:
    settings = request.settings
    series = settings.selection.load()
    remote = submit.find_remote(series, request[REMOTE], request[REMOTE_BRANCH])
    selection = choose(series, request[PATCH], remote)
    if not request[PATCH]:
        for name, reason in selection.left_out.items():
            print(f"Left out: {name} ({reason})")
    if not selection.chosen:
        return _nothing_to_send(request)
    print(f"Chosen: {' '.join(patch.name for patch in selection.chosen)}", flush=True)
    with submit.replayed(settings, series, selection.chosen, remote) as stack:
        for patch in selection.chosen:
            if all(pull.patch is not patch for pull in stack.requests):
                print(f"Left out: {patch.name} (upstream has it)")
        if not stack.requests:
            return _nothing_to_send(request)
        _show(stack, remote)
        if not request[CONFIRM]:
            print("\nNothing was sent. To send this stack, add CONFIRM=1")
            return 0
        flags = Flags(request[DRAFT], request[UPDATE_FIELDS], request[FORCE])
        urls = submit.send(settings, stack, remote, flags)
        submit.refresh_checkout(settings, series)
    print()
    for pull, url in zip(stack.requests, urls, strict=True):
        print(f"{'Updated' if pull.url else 'Opened'} {url} for {pull.patch.name}")
    log.info("The patch files now name their pull requests: commit them")
    return 0


def _nothing_to_send(request: Request) -> int:
    if request[CONFIRM]:
        raise Failure("there is nothing to send", "PATCH=name sends a patch whatever its status.")
    print("There is nothing to send.")
    return 0


def _show(stack: submit.Stack, remote: Remote) -> None:
    rehearsal = ", as a rehearsal on ghstack's stand-in for GitHub" if remote.is_local else ""
    print(f"\nThe stack for {remote.branch} ({stack.onto[:12]}) of {remote.url}{rehearsal}:")
    for number, pull in enumerate(stack.requests, 1):
        private = ", from EXTRA" if pull.patch.extra else ""
        action = f"updates {pull.url}" if pull.url else "new pull request"
        print(f"{number:>3}. {pull.change.subject}")
        print(f"     {pull.patch.name}{private}: {action}")
        print(f"     {some(pull.paths, 20)}", flush=True)
