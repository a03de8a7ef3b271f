"""Runs the real lintrunner, with PyTorch's configuration, in a scratch copy of the source."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchpatch import environments, files, git, process
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.lint.findings import Finding
from torchpatch.tree import mirror

CONFIG = ".lintrunner.toml"
LEFT_OUT = {
    "TESTOWNERS": "it contacts the network",
    **dict.fromkeys(("CLANGTIDY", "ACTIONLINT", "BAZEL_LINTER"), "they download programs"),
}
WHOLE_PROGRAM = ("MYPY", "MYPYSTRICT")
"""What these find in a file depends on the other files too."""
_SHOWN_LINES = 12
_BROKEN = ("command-failed", "Linter failed", "INTERNAL ERROR", "timeout", "init-error")
_GENERATORS = (
    ("tools/generate_torch_version.py", "--is_debug=false"),
    (
        "-m", "tools.pyi.gen_pyi",
        "--native-functions-path=aten/src/ATen/native/native_functions.yaml",
        "--tags-path=aten/src/ATen/native/tags.yaml",
        "--deprecated-functions-path=tools/autograd/deprecated.yaml",
    ),
    ("-P", "torch/utils/data/datapipes/gen_pyi.py"),
)  # fmt: skip


def environment(cache: Cache) -> Path:
    return environments.named(cache, "linters")


def configured_linters(config: bytes) -> dict[str, list[str]]:
    """Each linter's command, by its code."""
    try:
        return {one["code"]: one["command"] for one in tomllib.loads(config.decode())["linter"]}
    except (ValueError, KeyError, TypeError) as error:
        raise Failure(f"PyTorch's {CONFIG} cannot be read: {error}") from None


@dataclass(frozen=True)
class Scratch:
    cache: Cache
    folder: Path
    repositories: Mapping[str, Path]
    """Which repository has the blobs under each path prefix."""

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    def hold(self, entries: Mapping[str, git.Entry]) -> None:
        kept = {
            path: entry
            for path, entry in entries.items()
            if entry.mode != git.SUBMODULE and not path.startswith("third_party/")
        }
        mirror.sync(mirror.Contents(kept, self.repositories), self.tree, self.folder / "tree.json")
        if not (self.tree / ".git/HEAD").exists():
            git.init(self.tree, "main")
        programs = environment(self.cache).parent
        with files.replacing(self.tree / ".lintbin/clang-format") as link:
            link.symlink_to(programs / "clang-format")
        # Debian's archive lacks this file, and without it mypy stops before it checks anything.
        if ".ci/docker/requirements-ci.txt" not in entries:
            pins = re.findall(r"(?m)^mypy==\S+", environments.pins("linters").read_text())
            files.write(self.tree / ".ci/docker/requirements-ci.txt", pins[0].encode() + b"\n")

    def generate_stubs(self, entries: Mapping[str, git.Entry]) -> None:
        """Write the .pyi files that upstream's CI writes before it runs mypy."""
        if "tools/pyi/gen_pyi.py" not in entries:
            return
        inputs = re.compile(r"(torchgen|tools|torch/utils/data/datapipes)/|.*\.(pyi\.in|yaml)$")
        wanted = files.digest(*(one.oid for path, one in entries.items() if inputs.match(path)))
        stamp = self.tree / ".lintbin/stubs.json"
        if files.read_json(stamp).get("inputs") != wanted:
            files.remove(stamp)
            for words in _GENERATORS:
                python = environment(self.cache)
                process.run([python, *words], cwd=self.tree, env=self._variables())
            files.write_json(stamp, {"inputs": wanted})

    def lint(self, paths: Sequence[str], linters: Collection[str]) -> list[Finding]:
        listing = self.folder / "paths"
        files.write(listing, os.fsencode("".join(f"{self.tree / path}\n" for path in paths)))
        command: process.Command = [
            environment(self.cache).parent / "lintrunner", "--output=json",
            f"--data-path={self.folder / 'runs'}", f"--take={','.join(linters)}",
            f"--paths-from={listing}",
        ]  # fmt: skip
        output = self.folder / "output"
        files.remove(output)
        status = process.logged(command, output, cwd=self.tree, env=self._variables())
        lines = [line for line in output.read_bytes().splitlines() if line.startswith(b"{")]
        if status and not lines:
            raise process.failed(command[:1], output.read_bytes())
        return [finding for line in lines for finding in self._findings(json.loads(line))]

    def _variables(self) -> dict[str, str]:
        env = environments.activated(environment(self.cache))
        env = {name: value for name, value in env.items() if not name.startswith(("GIT_", "MYPY"))}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        return env | {"PATH": os.pathsep.join([str(self._dmypy().parent), env["PATH"]])}

    def _dmypy(self) -> Path:
        # A copy, since an installed package need not keep the file's permissions.
        program = self.folder / "bin/dmypy"
        files.write(program, (Path(__file__).parent / "dmypy.sh").read_bytes())
        program.chmod(0o755)
        return program

    def _findings(self, message: Mapping[str, Any]) -> Iterator[Finding]:
        code, name, line = message["code"], message["name"], message.get("line")
        path = (
            os.path.relpath(self.tree / message["path"], self.tree) if message.get("path") else ""
        )
        description = (message.get("description") or "").strip().replace(f"{self.tree}/", "")
        if name in _BROKEN or not path:
            yield Finding(code, f"could not check: {description}", path, broken=True)
        elif message.get("original") and message.get("replacement") is not None and not line:
            for number, change in _changes(message["original"], message["replacement"]):
                yield Finding(code, f"{name}\n{change}", path, number)
        elif not (code in WHOLE_PROGRAM and message["severity"] == "advice"):
            file = self.tree / path
            lines = file.read_bytes().split(b"\n") if line and file.is_file() else []
            source = b"".join(lines[line - 1 : line]).decode(errors="replace") if line else ""
            summary = re.split(r"\n+(?:See\b|To disable)", description)[0]
            yield Finding(code, f"{name} {' '.join(summary.split())}", path, line, source)


def _changes(original: str, replacement: str) -> Iterator[tuple[int, str]]:
    """A formatter's wishes one by one, so that those which upstream ignores can be told apart."""
    old, new = original.splitlines(keepends=True), replacement.splitlines(keepends=True)
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(
        None, old, new
    ).get_opcodes():
        if tag != "equal":
            lines = [f"-{line}" for line in old[start:end]]
            lines += [f"+{line}" for line in new[new_start:new_end]]
            shown = [line.rstrip("\n") for line in lines[:_SHOWN_LINES]]
            yield start + 1, "\n".join(shown + ["..."] * (len(lines) > _SHOWN_LINES))
