"""Runs build steps with progress, a log, and precompiled headers that ccache can share."""

import hashlib
import os
import re
import subprocess
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from torchpatch import files, log, process
from torchpatch.build.site import Site

_STATUS = re.compile(rb"\[(\d+)/(\d+)\] ")
_GENERATORS = re.compile(r"(?m)^(cmake_object_order_depends_target_[^:]+):")
_PRECOMPILED = re.compile(r"(?m)^([^/].*/cmake_pch\.hxx\.pch):")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_FILE_CLOCK_LAG = 0.02


class StepFailed(Exception):
    """Carries what was printed from the first error on."""


def generate(site: Site, env: Mapping[str, str], jobs: int, edited: Collection[str] | None) -> None:
    """Bring the generated files and the precompiled headers up to date, as compiling needs.

    `edited` is all that changed since a finished build, if that is known.
    """
    graph = _graph(site, env)
    if edited is not None and all(
        name.endswith((".cpp", ".cu")) and Path(name).name not in graph["read"] for name in edited
    ):
        return
    # ccache writes dependencies as relative paths, which ninja does not connect to the
    # generators of those files: so generate everything before looking at any of them.
    run(site, env, jobs, "Generating", graph["generators"])
    if headers := graph["headers"]:
        # A precompiled header holds absolute paths, so one from another folder is no use.
        run(site, {**env, "CCACHE_DISABLE": "1"}, jobs, "Precompiling headers", headers)
        for header in headers:
            _write_checksum(site, env, header)


def run(site: Site, env: Mapping[str, str], jobs: int, doing: str, targets: Sequence[str]) -> None:
    watch(site, env, doing, ["ninja", "-C", site.build, f"-j{jobs}", *targets])


def watch(site: Site, env: Mapping[str, str], doing: str, command: process.Command) -> None:
    """Run a step in the mirror."""
    started = time.monotonic()
    failure: list[bytes] = []
    other: list[bytes] = []
    env = {**env, "NINJA_STATUS": "[%f/%t] "}
    with (
        site.log.open("ab", buffering=0) as sink,
        process.spawn(command, cwd=site.source, env=env, stdout=subprocess.PIPE) as child,
    ):
        assert child.stdout
        for coloured in child.stdout:
            line = os.fsencode(log.without_secrets(os.fsdecode(_COLOUR.sub(b"", coloured))))
            sink.write(line)
            if status := _STATUS.match(line):
                log.progress(
                    progress_line(doing, int(status[1]), int(status[2]), time.monotonic() - started)
                )
            elif failure or line.startswith((b"FAILED: ", b"CMake Error")):
                failure.append(line)
            else:
                other = [*other[-19:], line]
        if child.wait():
            raise StepFailed(b"".join(failure or other).decode(errors="replace"))


def wait_for_new_second(site: Site) -> None:
    """Return once the second in which the last run ended is over.

    CMake installs with whole seconds as file times. A file that changed again within that second
    would look installed and packaged already, and the wheel would keep its old content.
    """
    if site.log.exists():
        remaining = int(site.log.stat().st_mtime) + 1 - time.time()
        time.sleep(max(0, min(remaining, 1) + _FILE_CLOCK_LAG))


def progress_line(doing: str, done: int, total: int, seconds: float) -> str:
    line = f"{doing}: {done} of {total} steps in {log.duration(seconds)}"
    if not done:
        return line
    return f"{line}, about {log.duration(seconds / done * (total - done))} left"


def _graph(site: Site, env: Mapping[str, str]) -> dict[str, Any]:
    """The generators, the names of the files that they read, and the precompiled headers."""
    record, stamp = site.folder / "graph.json", files.stamp(site.build / "build.ninja")
    graph = files.read_json(record)
    if graph.get("stamp") != stamp:
        listed = _ask(site, env, "targets", "all")
        generators = _GENERATORS.findall(listed)
        read = map(os.path.basename, _ask(site, env, "inputs", *generators).splitlines())
        graph = {"stamp": stamp, "generators": generators, "headers": _PRECOMPILED.findall(listed)}
        graph["read"] = sorted(set(read))
        files.write_json(record, graph)
    return graph


def _ask(site: Site, env: Mapping[str, str], *question: str) -> str:
    return process.output(["ninja", "-t", *question], cwd=site.build, env=env)


def _write_checksum(site: Site, env: Mapping[str, str], header: str) -> None:
    """Tell ccache what the header was made from, in words that name no folder of this machine."""
    checksum = site.build / f"{header}.sum"
    if checksum.exists() and checksum.stat().st_mtime_ns > (site.build / header).stat().st_mtime_ns:
        return
    names = filter(None, map(str.strip, _ask(site, env, "deps", header).splitlines()[1:]))
    inputs = {os.path.realpath(site.build / name) for name in names}
    total = hashlib.sha256()
    for name, path in sorted((site.portable(os.fsencode(path)), path) for path in inputs):
        content = site.portable(Path(path).read_bytes())
        total.update(name + b"\0" + hashlib.sha256(content).digest())
    checksum.unlink(missing_ok=True)
    files.write(checksum, total.hexdigest().encode())
