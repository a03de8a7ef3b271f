"""put the official files back into that torch"""

from torchpatch.cli import install
from torchpatch.cli.request import Request
from torchpatch.wheels.install import uninstall

OPTIONS = install.OPTIONS


def run(request: Request) -> int:
    uninstall(install.torch_of(request))
    return 0
