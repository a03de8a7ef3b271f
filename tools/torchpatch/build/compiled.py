"""Brings the mirror to a tree and compiles what changed."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from torchpatch import environments, files, git, log
from torchpatch.build import (
    batches,
    diagnose,
    libraries,
    ninja,
    profile,
    recipe,
    scikit_build,
    setup_py,
    system,
    toolchain,
)
from torchpatch.build.site import Site, site_for
from torchpatch.build.target import Target
from torchpatch.errors import Failure
from torchpatch.series.load import Series
from torchpatch.series.patch import needs_no_compiler
from torchpatch.source.base import Origin
from torchpatch.tree import mirror
from torchpatch.tree.apply import Applied

_CONFIGURED = ("options", "recipe", "layout")


@contextlib.contextmanager
def compiled(target: Target, applied: Applied, tree: str) -> Iterator[Path]:
    """Hold the mirror, built for `tree` (or a commit), and yield it as a folder for PYTHONPATH."""
    site = site_of(target, applied)
    with target.cache.locked(site.folder):
        _compile(target, applied, site, tree)
        yield site.importable


def site_of(target: Target, applied: Applied) -> Site:
    return site_for(target, applied.series, from_archive=applied.checkout.base.origin == "archive")


def check_buildable(target: Target, series: Series, origin: Origin) -> None:
    """Refuse what cannot be compiled, before any time is spent on it."""
    if origin == "wheel":
        raise Failure(
            f"line {series.line} comes from the official wheel, which has no C++ source",
            f"Without a compiler: make wheel LINE={series.line}",
            "To compile it, set PYTORCH_SRC to a git checkout or mirror.",
        )
    system.require_plain_path(target)
    system.require_python(target, series.pin)


def prepare(target: Target, site: Site, chosen: Mapping[str, str]) -> None:
    """Install what compiling needs."""
    if site.tools:
        toolchain.ensure(target.cache, target.python)
    names = ["build", site.back_end, *(["mkl"] if chosen.get("BLAS") == "MKL" else [])]
    packages = [environments.pins(name) for name in names]
    environments.ensure(target.cache, site.python.parents[1], target.python, packages)


def recipe_key(target: Target, applied: Applied) -> str:
    """A hash of all but the source that decides what a build gives."""
    site = site_of(target, applied)
    chosen = profile.configuration(target, applied.series.pin, site)
    options = repr(sorted(chosen.items())).replace(str(target.cache.root), "")
    return files.digest(options, profile.cmake_script(target, applied.series.pin, site, chosen))


def _native(entries: Mapping[str, git.Entry]) -> dict[str, str]:
    return {
        name: entry.oid
        for name, entry in entries.items()
        if name.startswith("third_party/") or not needs_no_compiler(name)
    }


def _compile(target: Target, applied: Applied, site: Site, tree: str) -> None:
    series = applied.series
    check_buildable(target, series, applied.checkout.base.origin)
    chosen = profile.configuration(target, series.pin, site)
    system.require_disk(site)
    system.require_programs(target, site, chosen)
    prepare(target, site, chosen)
    contents = recipe.contents(applied, tree, target.profile, chosen)
    script, batching = profile.cmake_script(target, series.pin, site, chosen), b""
    # The batches hold only where the precompiled headers settle the order of includes.
    if profile.precompiles(series.pin, site, chosen):
        batching = batches.cmake_script(applied, contents.entries)
    native = _native(contents.entries)
    wanted = {
        "options": files.digest(json.dumps(chosen, sort_keys=True), str(target.python.resolve())),
        "recipe": files.digest(script),
        # CMake finds many sources by pattern, and only when it runs.
        "layout": files.digest(batching, "\n".join(native)),
        "native": files.digest(json.dumps(native)),
        "all": files.digest(json.dumps(contents.entries)),
    }
    record = site.folder / "built.json"
    done = files.read_json(record) if (site.build / "build.ninja").exists() else {}
    if done == wanted:
        return
    # What a step is about to change stops counting as done, in case the run is cut off.
    steps = list(wanted)
    first = next(number for number, step in enumerate(steps) if done.get(step) != wanted[step])
    was_whole = steps[first] == "native" and done.get("native")
    done = {step: wanted[step] for step in steps[:first]}
    files.write_json(record, done)
    ninja.wait_for_new_second(site)
    edited = mirror.sync(contents, site.source, site.folder / "mirror.json")
    site.log.write_bytes(b"")
    files.write(site.folder / "project.cmake", script + batching)
    if "options" not in done:
        site.cmake_cache.unlink(missing_ok=True)  # Objects stay.
        (site.package / "listed.json").unlink(missing_ok=True)
    env, jobs = profile.environment(target, site, chosen), system.choose_jobs(target)
    if "native" not in done:
        log.info(f"Compiling with {log.count(jobs, 'job')}; the log is {site.log}")
    try:
        if site.back_end == "setuptools":
            if "layout" not in done:
                setup_py.configure(site, env)
                files.write_json(record, {step: wanted[step] for step in _CONFIGURED})
            if "native" in done:
                ninja.run(site, env, jobs, "Generating", ["all"])
            else:
                ninja.generate(site, env, jobs, native.keys() & edited if was_whole else None)
                ninja.run(site, env, jobs, "Compiling", ["install"])
            key = files.digest(
                wanted["options"], wanted["recipe"], setup_py.listing_key(contents.entries)
            )
            _list(site, env, key, lambda: setup_py.list_files(site, env, site.package))
        else:
            _list(site, env, None, lambda: scikit_build.build(site, env, jobs, site.package))
    except ninja.StepFailed as error:
        raise diagnose.explain(str(error), site, series.patches) from None
    files.write_json(record, wanted)


def _list(
    site: Site,
    env: Mapping[str, str],
    key: str | None,
    ask: Callable[[], tuple[dict[str, str], Path]],
) -> None:
    """Record the wheel's members, unless `key` says that the last answer holds."""
    record = site.package / "listed.json"
    if key and files.read_json(record).get("key") == key:
        return
    libraries.forget(site)
    files.remove(site.package)
    site.package.mkdir()
    members, dist_info = ask()
    members |= libraries.bundle(site, members, env)
    files.write_json(record, {"key": key, "files": members, "dist_info": str(dist_info)})
