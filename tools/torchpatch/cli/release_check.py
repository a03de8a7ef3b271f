"""run every check on every line, as before a release; it takes hours"""

import signal

from torchpatch import log
from torchpatch.cli import main
from torchpatch.cli.request import Request
from torchpatch.cli.test import every_line
from torchpatch.project import DEFAULT_LINE


def run(request: Request) -> int:
    steps = [("test --only=tool", DEFAULT_LINE), ("test --only=compiler", DEFAULT_LINE)]
    for series in reversed(every_line(request)):
        built = ["test-build"] if series.pin.archive else []
        steps += [(step, series.line) for step in ("lint", "test --only=patches", *built, "verify")]
    failed = []
    for step, line in steps:
        words = [*step.split(), f"--line={line}"]
        print(f"\n## torchpatch {' '.join(words)}\n", flush=True)
        if (status := main.run(words)) == 128 + signal.SIGINT:
            return status
        failed += [f"FAILED: torchpatch {' '.join(words)}"] if status else []
    print("", *failed or [f"Passed: {log.count(len(steps), 'check')}"], sep="\n")
    return 1 if failed else 0
