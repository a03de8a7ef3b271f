"""get the pinned source and put the series on it, one commit a patch"""

import dataclasses

from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.tree.apply import apply

TREE = options.Option(
    "TREE", "a git checkout to patch in place", options.path, None, positional=True
)
OPTIONS = (TREE,)


def run(request: Request) -> int:
    source = request.source
    if tree := request[TREE]:
        if not tree.is_dir():
            raise Failure(f"{tree} is not a folder", "TREE is a git checkout to patch.")
        source = dataclasses.replace(source, given=str(tree))
    apply(request.selection, source)
    return 0
