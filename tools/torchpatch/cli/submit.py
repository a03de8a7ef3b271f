"""send patches upstream as a stack, with ghstack"""

import dataclasses
import functools
from pathlib import Path

from torchpatch import log
from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.project import DEFAULT_LINE
from torchpatch.series.lines import releases
from torchpatch.series.load import Selection
from torchpatch.source.base import Source
from torchpatch.upstream import choose, submit
from torchpatch.upstream.ghstack import Flags

TOPIC = options.value(
    "TOPIC", "the heading of `series` to send (default: list them)", str, typed_only=True
)
PATCH = options.names("PATCH", "the patches to send, in place of a topic", typed_only=True)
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
LINE = options.value(
    "LINE", "the line to send from (default: the newest that has them)", str, typed_only=True
)
OPTIONS = (TOPIC, PATCH, LINE, REMOTE, REMOTE_BRANCH, CONFIRM, DRAFT, UPDATE_FIELDS, FORCE)


def run(request: Request) -> int:
    if request[LINE] or request[options.SERIES]:
        folders = [request.selection_of(request[LINE] or DEFAULT_LINE).folder]
    else:
        folders = list(reversed(releases(request.project)))
    topics, words, names = choose.topics(folders), request[TOPIC], request[PATCH]
    confirmed = request[CONFIRM]
    if (words and names) or (confirmed and not words and not names):
        raise Failure("give either TOPIC or PATCH", "A bare `make submit` lists the topics.")
    if words:
        topic = choose.find_topic(words, list(topics))
        folder, chooser = topics[topic], functools.partial(choose.choose_topic, topic=topic)
    elif names:
        # A patch from EXTRA is in no line, and goes on the one that other commands take.
        usual = folders[0] if len(folders) == 1 else request.project.line(DEFAULT_LINE)
        folder = next((one for one in folders if choose.lists_all(one, names)), usual)
        chooser = functools.partial(choose.choose_named, names=names)
    else:
        return _list(topics)
    selection = request.selection_of(folder.name)
    source = dataclasses.replace(request.source, managed=request.project.checkout(folder.name))
    with submit.prepared(
        selection, source, chooser, request[REMOTE], request[REMOTE_BRANCH]
    ) as stack:
        sent = {pull.patch.name for pull in stack.pulls}
        taken = {one.name: "upstream has it" for one in stack.choice.chosen if one.name not in sent}
        for name, reason in (stack.choice.left_out | taken).items():
            print(f"Left out: {name} ({reason})")
        if stack.pulls:
            _show(stack, folder.name)
        if confirmed:
            _send(request, selection, source, stack)
        elif stack.pulls:
            print("\nNothing was sent. To send this stack, add CONFIRM=1")
        else:
            print("There is nothing to send.")
    return 0


def _list(topics: dict[str, Path]) -> int:
    lines = {folder: Selection(folder).load() for folder in {*topics.values()}}
    for topic, folder in topics.items():
        choice = choose.choose_topic(lines[folder], topic)
        print(f"{topic} (line {folder.name}): {log.count(len(choice.chosen), 'patch')}")
        for patch in choice.chosen:
            print(f"  {patch.name}")
        for name, reason in choice.left_out.items():
            print(f"  left out: {name} ({reason})")
        print()
    print("To see a stack: make submit TOPIC='<heading>', or make submit PATCH=<names>")
    return 0


def _send(request: Request, selection: Selection, source: Source, stack: submit.Stack) -> None:
    if not stack.pulls:
        raise Failure("there is nothing to send", "PATCH=name sends a patch whatever its status.")
    who = submit.sender(request.project.workspace, stack.remote)
    flags = Flags(request[DRAFT], request[UPDATE_FIELDS], request[FORCE])
    urls = submit.send(selection, source, stack, who, flags)
    print()
    for pull, url in zip(stack.pulls, urls, strict=True):
        print(f"{'Updated' if pull.url else 'Opened'} {url} for {pull.patch.name}")
    if not stack.remote.is_local:
        log.info("The patch files now name their pull requests: commit them")


def _show(stack: submit.Stack, line: str) -> None:
    remote = stack.remote
    rehearsal = ", as a rehearsal on ghstack's stand-in for GitHub" if remote.is_local else ""
    place = f"{remote.branch} ({stack.onto[:12]}) of {log.without_secrets(remote.url)}"
    print(f"\nThe stack from line {line} for {place}{rehearsal}:")
    for number, pull in enumerate(stack.pulls, 1):
        private = ", from EXTRA" if pull.patch.extra else ""
        action = f"updates {pull.url}" if pull.url else "new pull request"
        print(f"{number:>3}. {pull.commit.subject}")
        print(f"     {pull.patch.name}{private}: {action}")
        print(f"     {log.some(pull.paths, 20)}", flush=True)
