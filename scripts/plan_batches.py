"""Prints a line's `recipe/batches`: which sources may be compiled as one file.

Give it the mirror of a build that was configured without that file. It needs Universal Ctags.

    python3 scripts/plan_batches.py CACHE/build/2.6.0-dev/src > patches/2.6.0/recipe/batches

A batch is a run of sources that are neighbours in link order and share their flags. No member
mentions a name that an earlier one keeps to itself, so each means what it means alone. The few
batches that still do not compile, in either profile, need a blank line to split them.
Each line starts with the id of the content that was checked; other content is compiled alone.
"""

import argparse
import hashlib
import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

TARGETS = re.compile(r"/(c10|gloo|libprotobuf|libprotoc|onnx|torch_cpu|torch_python)\.dir/")
MOST_FILES = 16
MOST_LINES = 6000
# The batch file undefines the first two; the others are macros that Ctags takes for functions.
HARMLESS = re.compile(r"TORCH_ASSERT_\w+|TORCH_\w+_FUNC\d?|TORCH_LIBRARY\w*|operator\b.*|__anon\w+")
NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)


def private_names(path: Path) -> set[str]:
    """The macros, types, variables and functions that no other source sees."""
    command = ["ctags", "--language-force=C++", "--kinds-C++=cdfgstuv", "--output-format=json"]
    listed = subprocess.check_output([*command, "-f", "-", path], errors="replace")
    return {
        tag["name"]
        for tag in map(json.loads, listed.splitlines())
        if tag.get("scopeKind", "namespace") == "namespace"
        and (tag.get("file") or "__anon" in tag.get("scope", ""))
        and not HARMLESS.fullmatch(tag["name"])
    }


def left_open(path: Path) -> bool:
    """Whether the file ends with protobuf's macros defined, which no other may find so."""
    text = path.read_bytes()
    return b"port_def.inc" in text and b"port_undef.inc" not in text


def blob_id(path: Path) -> str:
    data = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def batches(mirror: Path) -> Iterator[list[str]]:
    batch: list[str] = []
    flags, lines, private = "", 0, set[str]()
    for entry in json.loads((mirror / "build/compile_commands.json").read_bytes()):
        if not TARGETS.search(entry["output"]):
            continue
        path = Path(entry["file"])
        name = path.relative_to(mirror).as_posix()
        if name.startswith("build/") or "/generated/" in name or path.suffix == ".c":
            yield batch
            batch, flags = [], ""
            continue
        code = NOT_CODE.sub(" ", path.read_text(errors="replace"))
        own_flags, own_lines = entry["command"].partition(" -o ")[0], code.count("\n")
        if (
            own_flags != flags
            or len(batch) == MOST_FILES
            or lines + own_lines > MOST_LINES
            or not private.isdisjoint(re.findall(r"(?<![.\w])(?<!->)\w+", code))
            or (batch and left_open(mirror / batch[-1]))
        ):
            yield batch
            batch, flags, lines, private = [], own_flags, 0, set()
        batch.append(name)
        lines += own_lines
        private |= private_names(path)
    yield batch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mirror", type=Path)
    print("# Each paragraph's files are compiled as one. See scripts/plan_batches.py.")
    mirror = parser.parse_args().mirror.resolve()
    for batch in batches(mirror):
        if len(batch) > 1:
            print("", *(f"{blob_id(mirror / name)[:8]} {name}" for name in batch), sep="\n")


if __name__ == "__main__":
    main()
