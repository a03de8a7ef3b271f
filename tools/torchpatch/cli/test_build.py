"""run every patch's tests on the built wheel, in a clean environment"""

from torchpatch.cli.request import Request
from torchpatch.cli.test import show
from torchpatch.testing.acceptance import accept_built_wheel


def run(request: Request) -> int:
    settings = request.settings
    return show(accept_built_wheel(settings))
