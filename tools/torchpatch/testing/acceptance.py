"""Tests a wheel as its users get it: installed, and run from a folder that holds no PyTorch."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, git
from torchpatch.project import Project
from torchpatch.series.load import Series
from torchpatch.series.patch import Patch
from torchpatch.source import download, official
from torchpatch.testing import release, runtime
from torchpatch.testing.content import Content, Tests, named_tests
from torchpatch.testing.journal import Outcome, Result
from torchpatch.testing.lab import Lab, Results
from torchpatch.testing.tasks import Loose, Runtime, Task, Torch
from torchpatch.tree.apply import Applied
from torchpatch.wheels.manifest import MANIFEST
from torchpatch.wheels.repack import patched_wheel
from torchpatch.wheels.wheelzip import WheelReader

_SMOKE = "tools/smoke"
_LACKING = Result(Outcome.SKIPPED, detail="it is upstream's file, and wheels lack those")


@dataclass(frozen=True)
class Acceptance:
    lab: Lab
    project: Project
    series: Series
    others: Sequence[Series]
    """The project's lines, whose tests this one may pass too. Empty for a series of the user's."""

    def patched_wheel(self, origin: Path) -> Results:
        """Run the Python-only patches' tests and the examples on the wheel from `make wheel`."""
        target = self.lab.target
        wheel, chain = patched_wheel(target.cache, self.series, origin, self.project.dist)
        torch = self._installed(wheel, runtime.line_environment(target, self.series), origin)
        tests = Tests(Content(chain.repo, chain.base, chain.patches), chain.head)
        changed = {path for patch in chain.patches for path in patch.paths}
        lacking = {
            file: _LACKING
            for file, only in named_tests(chain.patches).items()
            if (only or file in changed) and not tests.key(file)
        }
        smoke = self._smoke(torch, wheel, chain.patches, ["test_identity.py"], {})
        return self._check(torch, tests, chain.patches, smoke, lacking)

    def built_wheel(self, applied: Applied, wheel: Path) -> Results:
        """Run every patch's tests, the examples and the smoke tests on one from `make build`."""
        target, patches, checkout = self.lab.target, self.series.patches, applied.checkout
        folder = target.cache.environment(f"test-build-{self.series.line}-{target.profile}")
        torch = self._installed(wheel, folder, wheel)
        content = Content(checkout.path, checkout.base.commit, patches)
        patterns, more = ["test_*.py"], {}
        if target.profile == "release" and checkout.base.origin == "archive":
            patterns.append("release/test_*.py")
            more = {"wheel": str(wheel), "extras": str(runtime.extras(target, "release-tests"))}
        smoke = self._smoke(torch, wheel, patches, patterns, more)
        return self._check(torch, Tests(content, git.snapshot(checkout.path)), patches, smoke, {})

    def _check(
        self, torch: Torch, tests: Tests, patches: Sequence[Patch], more: list[Task], known: Results
    ) -> Results:
        named = named_tests(patches)
        tasks = [Task(torch, tests, file, named[file]) for file in named if file not in known]
        if self.others and not self.series.skipped:
            borrowed = release.borrowed(torch, [one.patches for one in self.others])
            passing = release.read_record(self.series.folder).keys() & borrowed.keys()
            tasks += [borrowed[file] for file in sorted(passing - named.keys())]
        examples = Loose(self._read("docs/examples", "*.py") if self.others else {})
        for file, text in examples.contents.items():
            if reason := self._unmet(text.decode(), patches):
                known = known | {file: Result(Outcome.SKIPPED, detail=f"it needs {reason}")}
            else:
                tasks.append(Task(torch, examples, file, options=None))
        return known | self.lab.check(tasks + more)

    def _unmet(self, example: str, patches: Sequence[Patch]) -> str | None:
        """An example needs the whole series, or any one patch of its `# Needs:` line."""
        if needs := " ".join(re.findall(r"(?m)^# Needs: (.*)$", example)).split():
            return None if any(patch.name in needs for patch in patches) else " or ".join(needs)
        return "the series with nothing left out by SKIP" if self.series.skipped else None

    def _smoke(
        self,
        torch: Torch,
        wheel: Path,
        patches: Sequence[Patch],
        patterns: Sequence[str],
        more: Mapping[str, str],
    ) -> list[Task]:
        folders = (self.lab.target.cache.builds, self.project.workspace / "pytorch")
        expected = {
            "version": wheel.name.split("-")[1],
            "commit": self.series.pin.commit,
            "patches": [[patch.name, patch.sha256] for patch in patches],
            "build_folders": list(map(str, folders)),
            "sha256": download.checksum(self.lab.target.cache, wheel),
            **more,
        }
        described = {f"{_SMOKE}/expected.json": json.dumps(expected).encode()}
        smoke = Loose(self._read(_SMOKE, "**/*.py") | described)
        return [Task(torch, smoke, file) for one in patterns for file in self._read(_SMOKE, one)]

    def _read(self, folder: str, pattern: str) -> dict[str, bytes]:
        root = self.project.root
        return {str(at.relative_to(root)): at.read_bytes() for at in (root / folder).glob(pattern)}

    def _installed(self, wheel: Path, folder: Path, origin: Path) -> Torch:
        """The key leaves out the version, which changes with any patch's message or test."""
        target, series = self.lab.target, self.series
        with WheelReader(wheel) as archive:
            record = archive.record
        stamped = ("torch-", official.VERSION_FILE, MANIFEST)
        code = {name: row[0] for name, row in record.items() if not name.startswith(stamped)}
        headers = (row for row in code.items() if row[0].startswith("torch/include/"))
        key = files.digest(repr(sorted(code.items())), runtime.key(target, series, origin))
        binaries = download.checksum(target.cache, origin)

        @contextlib.contextmanager
        def opened() -> Iterator[Runtime]:
            with runtime.installed(target, series, folder, wheel, origin) as python:
                yield Runtime(python)

        if origin == wheel:
            binaries = files.digest(target.profile, repr(sorted(headers)))
        return Torch(key, series.pin.version, binaries, wheel.name, opened)
