"""Shows the steps' messages on standard error, and tables on standard output."""

import logging
import shutil
import sys
import time
from collections.abc import Sequence

from torchpatch import log

QUIET_SECONDS = 30
"""In a file or a pipe, progress is written at most this often."""


class Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.terminal = sys.stderr.isatty()
        self.last_written = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        text = log.without_secrets(self.format(record))
        transient = getattr(record, "transient", False)
        if transient and self.terminal:
            sys.stderr.write(f"\x1b[K{text[: shutil.get_terminal_size().columns - 1]}\r")
        elif not transient or time.monotonic() - self.last_written >= QUIET_SECONDS:
            level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
            erase = "\x1b[K" if self.terminal else ""
            sys.stderr.write(f"{erase}{level}{text}\n")
            self.last_written = time.monotonic()
        sys.stderr.flush()


def attach(*, debug: bool) -> logging.Logger:
    logger = logging.getLogger("torchpatch")
    logger.handlers = [Console()]
    logger.setLevel(logging.DEBUG if debug else logging.INFO)
    logger.propagate = False
    return logger


def table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)
