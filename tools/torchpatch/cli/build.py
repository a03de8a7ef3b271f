"""torchpatch build"""

import argparse

from torchpatch.build.wheel import build_wheel
from torchpatch.settings import Settings


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    print(build_wheel(settings))
    return 0
