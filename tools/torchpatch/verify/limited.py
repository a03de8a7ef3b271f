"""A lab that stops at a time limit or a failed build, and still gives the results that are in."""

import signal
import time
from collections.abc import Iterable
from dataclasses import dataclass

from torchpatch.errors import Failure
from torchpatch.testing.lab import Lab
from torchpatch.testing.tasks import Task


class _OutOfTime(BaseException):
    """Raised as Ctrl-C would be: a compile stops too, and resumes."""


@dataclass
class LimitedLab(Lab):
    deadline: float | None = None
    """By `time.monotonic`."""
    out_of_time: bool = False
    failure: Failure | None = None

    def run(self, tasks: Iterable[Task]) -> None:
        tasks = [task for task in tasks if not self.result(task)]
        if self.out_of_time or self.failure or not tasks:
            return
        previous = signal.signal(signal.SIGALRM, _expire)
        try:
            try:
                if self.deadline:
                    signal.setitimer(
                        signal.ITIMER_REAL, max(self.deadline - time.monotonic(), 1e-3)
                    )
                super().run(tasks)
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except _OutOfTime:
            self.out_of_time = True
        except Failure as failure:
            self.failure = failure
        finally:
            signal.signal(signal.SIGALRM, previous)


def _expire(*_: object) -> None:
    raise _OutOfTime
