"""put the Python-only patches into an environment's own torch; no download"""

from torchpatch.cli import options, wheel
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.wheels import installed
from torchpatch.wheels.install import install

PYTHON = options.value("PYTHON", "the environment's interpreter", options.program, typed_only=True)
OPTIONS = (PYTHON,)


def torch_of(request: Request) -> installed.Installed:
    python = request[PYTHON]
    if python is None:
        raise Failure("PYTHON is not given", "Name the environment, as in PYTHON=env/bin/python")
    torch = installed.find(python)
    if torch is None:
        raise Failure(f"{python} has no PyTorch", "Install the official one first.")
    return torch


def run(request: Request) -> int:
    torch = torch_of(request)
    series = wheel.series_for(request, None)
    install(request.cache, series, torch)
    return 0
