"""torchpatch test-build"""

import argparse

from torchpatch.cli.test import show
from torchpatch.settings import Settings
from torchpatch.verify.acceptance import accept_built_wheel


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    return show(accept_built_wheel(settings))
