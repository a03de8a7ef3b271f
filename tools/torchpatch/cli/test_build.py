"""run every patch's tests on the built wheel, in a clean environment"""

from torchpatch.build.wheel import build_wheel
from torchpatch.cli import build
from torchpatch.cli.request import Request
from torchpatch.cli.test import FRESH, every_line, show
from torchpatch.testing.acceptance import Acceptance
from torchpatch.testing.lab import Lab
from torchpatch.tree.apply import apply

OPTIONS = (FRESH, *build.OPTIONS)


def run(request: Request) -> int:
    lab = Lab(build.target_of(request), request[FRESH])
    applied = apply(request.selection, request.source, allow_rewritten=True)
    wheel = build_wheel(lab.target, applied, request.project.dist)
    acceptance = Acceptance(lab, request.project, applied.series, every_line(request))
    return show(acceptance.built_wheel(applied, wheel))
