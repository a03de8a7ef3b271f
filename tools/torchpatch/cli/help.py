"""torchpatch help"""

import argparse

from torchpatch.cli import options
from torchpatch.cli.main import COMMANDS
from torchpatch.series.load import lines
from torchpatch.settings import Settings


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    print("Targets (make TARGET, or torchpatch TARGET):")
    for name, summary in COMMANDS.items():
        print(f"  {name:<12}{summary}")
    print("\nVariables (make apply LINE=2.16.0, or torchpatch apply --line 2.16.0):")
    common = argparse.ArgumentParser(add_help=False)
    options.add_common(common)
    for action in common._actions:
        if action.dest != "series":
            print(f"  {action.dest.upper():<12}{action.help}")
    print(f"\nLines: {', '.join(lines(settings.root))}")
    print("For a target's own options: make TARGET ARGS=--help")
    return 0
