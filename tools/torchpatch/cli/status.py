"""show the base, the patches and what is not exported, or a wheel's contents"""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from torchpatch import log
from torchpatch.author.status import Status, line_status
from torchpatch.cli import console, options
from torchpatch.cli.request import Request
from torchpatch.source.base import DESCRIPTIONS
from torchpatch.wheels.manifest import Manifest, read_manifest

FORMAT = 1
_SOURCES = {str(origin): text for origin, text in DESCRIPTIONS.items()}


def _path(value: str) -> Path:
    # An environment's interpreter is a link, and following it would leave the environment.
    return Path(value).expanduser().absolute()


BUILT = options.Option("BUILT", "the same as WHEEL", _path, None, positional=True)
WHEEL = options.value(
    "WHEEL",
    "a wheel, an environment's folder or an interpreter: show what it was built from",
    _path,
)
JSON = options.switch("JSON", "print JSON")
OPTIONS = (BUILT, WHEEL, JSON)


def run(request: Request) -> int:
    if built := request[BUILT] or request[WHEEL] or request[options.PYTHON]:
        manifest = read_manifest(built)
        if request[JSON]:
            print(manifest.to_json().decode(), end="")
        else:
            _show_manifest(manifest)
        return 0
    status = line_status(request.selection, request.source)
    if request[JSON]:
        print(json.dumps({"format": FORMAT} | dataclasses.asdict(status), indent=2))
    else:
        _show_line(status)
    return 0


def _show_line(status: Status) -> None:
    tree = status.checkout
    facts = [
        ("Line", status.line),
        ("Base", f"PyTorch {status.base['version']} at {status.base['commit']}"),
        ("Source", _SOURCES.get(tree.source or "", "")),
        ("Applied on", f"{tree.fork}, not on the pin" if tree.fork else ""),
        ("Checkout", tree.path + ("" if tree.applied else " (not applied yet: make apply)")),
    ]
    console.table([(f"{name}:", value) for name, value in facts if value])
    _section(
        log.count(len(status.patches), "patch"),
        [
            (_named(one.name, one.extra), one.state, one.upstream_status or "-")
            for one in status.patches
        ],
    )
    if tree.unexported:
        rows = [
            (one.change, one.patch or "the series", one.subject or "") for one in tree.unexported
        ]
        _section("Not exported (make export)", rows)
    if tree.uncommitted:
        print(f"\nUncommitted: {log.some(tree.uncommitted, 20)}")
    if tree.problem:
        print(f"\nCannot compare the commits with the patches: {tree.problem}")
    elif tree.applied and not tree.unexported:
        print("\nEvery commit is exported.")


def _show_manifest(manifest: Manifest) -> None:
    base = manifest.base
    abi = {True: "C++11", False: "pre-C++11", None: ""}[manifest.cxx11_abi]
    facts = [
        ("Version", manifest.version),
        ("Base", f"PyTorch {base['version']} at {base['commit']}"),
        ("Applied on", base.get("fork", "")),
        ("Source", _SOURCES.get(manifest.source, manifest.source)),
        ("Profile", manifest.profile),
        ("Series", manifest.series_hash),
        ("Toolchain", ", ".join(f"{name} {value}" for name, value in manifest.toolchain.items())),
        ("ABI", abi),
    ]
    console.table([(f"{name}:", value) for name, value in facts if value])
    _section(
        log.count(len(manifest.patches), "patch"),
        [
            (_named(one.name, one.extra), one.sha256[:12], one.upstream_status or "-")
            for one in manifest.patches
        ],
    )
    if manifest.left_out:
        _section("Left out", [(one.name, one.reason) for one in manifest.left_out])
    if manifest.local_changes:
        _section("Changes that no patch file had", [(path,) for path in manifest.local_changes])


def _named(name: str, extra: bool) -> str:
    return f"{name} (EXTRA)" if extra else name


def _section(title: str, rows: Sequence[Sequence[str]]) -> None:
    print(f"\n{title}{':' if rows else ''}")
    console.table(rows, "  ")
