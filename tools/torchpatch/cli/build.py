"""apply if needed, compile, and write a wheel to dist/"""

from torchpatch.build.wheel import build_wheel
from torchpatch.cli.request import Request


def run(request: Request) -> int:
    settings = request.settings
    print(build_wheel(settings))
    return 0
