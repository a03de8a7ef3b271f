"""Imports the modules that its arguments name, then runs each test file in a fork of itself.

Standard input is a socket, on which the tool sends a connection for each file. This folder runs
in PyTorch's environment, so it imports nothing of the tool.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import tempfile
import traceback
from typing import Any

import torchpatch_recorder  # type: ignore[import-not-found]


def main() -> None:
    # What imports create lives to the end, and searching it for cycles is a third of their time.
    gc.disable()
    modules, sys.argv[1:] = sys.argv[1:], []
    for name in modules:
        importlib.import_module(name)
        if sys.platform != "linux" or sys.modules["torch"].cuda.is_available():
            sys.exit("A fork of this process could not use the GPU.")
    gc.freeze()
    tool = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    tool.sendall(b".")
    while received := socket.recv_fds(tool, 1, 1)[1]:
        with socket.socket(fileno=received[0]) as connection:
            if os.fork() == 0:
                try:
                    tool.close()
                    supervise(connection)
                finally:
                    os._exit(0)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


def supervise(connection: socket.socket) -> None:
    """Send the file's exit status. All that it started ends with it, or when the tool hangs up."""
    os.setpgid(0, 0)
    orders = json.loads(connection.makefile().readline())
    if (child := os.fork()) == 0:
        os.setpgid(0, 0)
        connection.close()
        os._exit(work(orders))
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if select.select([connection], [], [], 0.05)[0]:
            os.kill(child, signal.SIGKILL)
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    connection.sendall(b"%d" % os.waitstatus_to_exitcode(ended[1]))


def work(orders: dict[str, Any]) -> int:
    log = os.open(orders["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ.update(orders["variables"])
    os.chdir(os.environ["TMPDIR"])
    tempfile.tempdir = None
    sys.path += orders["imports"]
    try:
        return int(torchpatch_recorder.run(orders))
    except BaseException:
        traceback.print_exc()
        return 1


if __name__ == "__main__":
    main()
