"""Tests a wheel as its users get it: installed, and run from a folder that holds no PyTorch."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from torchpatch import environments, files, git, log
from torchpatch.build.wheel import build_wheel
from torchpatch.series.load import Series
from torchpatch.series.patch import Patch
from torchpatch.settings import Settings
from torchpatch.source import download, official
from torchpatch.testing import batch, runtime
from torchpatch.testing.batch import Item, Results
from torchpatch.testing.journal import Outcome, Result
from torchpatch.tree import mirror
from torchpatch.tree.apply import apply
from torchpatch.wheels.repack import patched_wheel

_SMOKE = "tools/smoke"
_IDENTITY = f"{_SMOKE}/test_identity.py"
_EXAMPLES = "docs/examples"


def accept_patched_wheel(settings: Settings, series: Series, own: Path | None = None) -> Results:
    """Run the Python-only patches' tests and the examples on the wheel from `make wheel`."""
    own = own or official.obtain(settings.cache, series.pin, settings.python)
    wheel, chain = patched_wheel(settings.cache, series, own, settings.project.dist)
    tree = git.list_tree(chain.repo, chain.head)
    tests = {name: entry for name, entry in tree.items() if name.startswith("test/")}
    named = named_tests(chain.patches)
    tests |= {name: tree[name] for name in named if name in tree}
    lacking = Result(
        Outcome.SKIPPED, detail="it is upstream's file, and wheels lack those; see `make verify`"
    )
    results = {
        name: lacking
        for name, only in named.items()
        if name not in tree and (only or any(name in patch.paths for patch in chain.patches))
    }
    items = [Item(name, only) for name, only in named.items() if name not in results]
    environment = runtime.line_environment(settings, series)
    with (
        runtime.installed_for_line(settings, series, wheel, chain.wheel) as python,
        _neutral_folder(settings, series, wheel, chain.patches) as folder,
    ):
        mirror.sync(mirror.Contents(tests, {"": chain.repo}), folder, folder / "synced.json")
        items += [Item(_IDENTITY)] if (folder / _IDENTITY).exists() else []
        examples, passed_over = _examples(settings, series, chain.patches, folder)
        kernels = environment / "kernels" / download.checksum(settings.cache, chain.wheel)[:12]
        ran = batch.run_all(settings, python, folder, [*items, *examples], kernels)
    return results | passed_over | ran


def accept_built_wheel(settings: Settings) -> Results:
    """Run every patch's tests, the examples and the smoke tests on the wheel from `make build`."""
    wheel = build_wheel(
        settings.target,
        apply(settings.selection, settings.source, allow_rewritten=True),
        settings.project.dist,
    )
    applied = apply(settings.selection, settings.source, allow_rewritten=True)
    series, checkout = applied.series, applied.checkout.path
    named = named_tests(series.patches)
    environment = settings.cache.environment(f"test-build-{series.line}-{settings.profile}")
    with (
        runtime.installed(settings, environment, wheel, afresh=True) as python,
        _neutral_folder(settings, series, wheel, series.patches) as folder,
    ):
        # A test of upstream's may import its neighbours; ours stand alone.
        ours = {name for patch in series.patches if not patch.extra for name in patch.test_files}
        if named.keys() - ours and (checkout / "test").is_dir():
            shutil.copytree(checkout / "test", folder / "test", symlinks=True, dirs_exist_ok=True)
        for name in named:
            if (checkout / name).is_file():
                mirror.put(folder / name, git.FILE, (checkout / name).read_bytes())
        smoke = [Item(f"{_SMOKE}/{file.name}") for file in sorted(folder.glob(f"{_SMOKE}/test_*"))]
        if settings.profile == "release" and applied.checkout.base.origin == "archive":
            smoke += _release_tests(settings, wheel, folder)
        examples, passed_over = _examples(settings, series, series.patches, folder)
        items = [*(Item(name, only) for name, only in named.items()), *smoke, *examples]
        return passed_over | batch.run_all(settings, python, folder, items, environment / "kernels")


def release_extras(settings: Settings) -> Path:
    """A folder of the packages that a release is tried with, kept from the patches' tests."""
    major, minor = environments.python_version(settings.python)
    folder = settings.cache.environment(f"release-tests-py{major}{minor}")
    packages = [environments.pins("release-tests")]
    return runtime.site_packages(
        environments.ensure(settings.cache, folder, settings.python, packages)
    )


def _release_tests(settings: Settings, wheel: Path, folder: Path) -> list[Item]:
    found = sorted(folder.glob(f"{_SMOKE}/release/test_*"))
    if found:
        expected = folder / _SMOKE / "expected.json"
        more = {"wheel": str(wheel), "extras": str(release_extras(settings))}
        files.write_json(expected, files.read_json(expected) | more)
    return [Item(str(file.relative_to(folder))) for file in found]


def named_tests(patches: Sequence[Patch]) -> Mapping[str, tuple[str, ...]]:
    """Each file that a `Test:` trailer names, with the tests in it; none means all."""
    named: dict[str, list[str]] = {}
    for test in (test for patch in patches for test in map(str, patch.trailers.tests)):
        found = re.fullmatch(r"(?!/|.*\.\./)(\S+?\.py)(?:::(\S+))?", test)
        if found:  # Some teams use this trailer for prose.
            named.setdefault(found[1], []).append(found[2])
    return {file: tuple(dict.fromkeys(only)) if all(only) else () for file, only in named.items()}


@contextlib.contextmanager
def _neutral_folder(
    settings: Settings, series: Series, wheel: Path, patches: Sequence[Patch]
) -> Iterator[Path]:
    """A folder with the smoke tests, what they are to expect, and the examples."""
    with tempfile.TemporaryDirectory(prefix="torchpatch-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "test").mkdir()
        for part in (_SMOKE, _EXAMPLES):
            if (settings.root / part).is_dir():
                shutil.copytree(settings.root / part, folder / part)
        expected = {
            "version": wheel.name.split("-")[1],
            "commit": series.pin.commit,
            "patches": [[patch.name, patch.sha256] for patch in patches],
            "build_folders": [
                str(settings.cache.root / "build"),
                str(settings.workspace / "pytorch"),
            ],
        }
        files.write_json(folder / _SMOKE / "expected.json", expected)
        log.info(f"Testing {wheel.name}")
        yield folder


def _examples(
    settings: Settings, series: Series, patches: Sequence[Patch], folder: Path
) -> tuple[list[Item], dict[str, Result]]:
    """The examples to run, and why the others are not.

    An example needs our whole series, unless a line `# Needs: a.patch b.patch` says that any
    one of those patches is enough.
    """
    if settings.series:
        return [], {}
    items, passed_over = [], {}
    present = {patch.name for patch in patches}
    for file in sorted(folder.glob(f"{_EXAMPLES}/*.py")):
        name = f"{_EXAMPLES}/{file.name}"
        needs = " ".join(re.findall(r"(?m)^# Needs: (.*)$", file.read_text())).split()
        if present.intersection(needs) if needs else not series.skipped:
            items.append(Item(name, script=True))
        else:
            reason = f"it needs {' or '.join(needs) or 'the series with nothing left out by SKIP'}"
            passed_over[name] = Result(Outcome.SKIPPED, detail=reason)
    return items, passed_over
