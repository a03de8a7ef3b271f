"""Brings the mirror to a tree and compiles what changed."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from torchpatch import environments, files, git, log, process
from torchpatch.build import batches, diagnose, ninja, profile, recipe, system
from torchpatch.build.contents import list_contents
from torchpatch.build.site import Site, site_for
from torchpatch.build.target import Target
from torchpatch.errors import Failure
from torchpatch.series.load import Series
from torchpatch.series.patch import needs_no_compiler
from torchpatch.source.base import Origin
from torchpatch.tree import mirror
from torchpatch.tree.apply import Applied

TORCH_DEPENDENCIES = (
    "filelock",
    "fsspec",
    "jinja2",
    "networkx",
    "sympy==1.13.1",
    "typing-extensions",
)
_CONFIGURED = ("options", "recipe", "layout")


@contextlib.contextmanager
def compiled(target: Target, applied: Applied, tree: str) -> Iterator[Path]:
    """Hold the mirror, built for `tree` (or a commit), and yield it as a folder for PYTHONPATH."""
    site = site_of(target, applied)
    with files.locked(site.lock, f"the {site.folder.name} build"):
        _compile(target, applied, site, tree)
        yield site.source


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
    if origin == "archive":
        profile.refuse_gpu_from_archive()
    if re.search(r"[\s;:\"'$#]", str(target.cache.root)):
        raise Failure(
            f"PyTorch cannot be built under {target.cache.root}",
            "Its build splits paths at spaces and punctuation.",
            "Set TORCHPATCH_CACHE to a plainer path. The checkout may be anywhere.",
        )


def prepare(target: Target, site: Site) -> None:
    """Install what compiling needs."""
    system.ensure_packages(target, system.needed_packages(target, from_archive=site.from_archive))
    packages = [environments.pins("build")]
    if site.from_archive and target.profile == "release":
        packages.append(environments.pins("mkl"))
    environments.ensure(target.cache, site.python.parents[1], target.python, packages)


def native_key(repo: Path, tree: str) -> str:
    """A hash of all in `tree` that needs the compiler."""
    return _native_key(git.list_tree(repo, tree))


def build_variables(target: Target, applied: Applied) -> dict[str, str]:
    """The environment in which the line is compiled."""
    site = site_of(target, applied)
    return profile.environment(
        target, site, profile.configuration(target, applied.series.pin, site)
    )


def recipe_key(target: Target, applied: Applied) -> str:
    """A hash of all but the source that decides what a build gives."""
    site = site_of(target, applied)
    chosen = profile.configuration(target, applied.series.pin, site)
    options = repr(sorted(chosen.items())).replace(str(target.cache.root), "")
    return files.digest(options, profile.cmake_script(target, site))


def runtime_python(target: Target, series: Series) -> Path:
    """An interpreter that has all that PyTorch's tests need, except torch."""
    major, minor = environments.python_version(target.python)
    folder = target.cache.environment(f"runtime-{series.line}-py{major}{minor}")
    return environments.ensure(
        target.cache,
        folder,
        target.python,
        [environments.pins("patch-tests")],
        TORCH_DEPENDENCIES,
    )


def forget_compile(site: Site) -> None:
    """Have the next build run ninja, after a change to the mirror that the tool did not make."""
    record = site.folder / "built.json"
    done = files.read_json(record)
    files.write_json(record, {step: done[step] for step in _CONFIGURED if step in done})


def _native_key(entries: Mapping[str, git.Entry]) -> str:
    lines = (
        f"{name} {entry.oid}" for name, entry in entries.items() if not needs_no_compiler(name)
    )
    return files.digest("\n".join(lines))


def _compile(target: Target, applied: Applied, site: Site, tree: str) -> None:
    series, repo = applied.series, applied.checkout.path
    check_buildable(target, series, applied.checkout.base.origin)
    system.require_disk(site)
    prepare(target, site)
    if not site.source.exists():
        for record in site.folder.glob("*.json"):
            record.unlink()
    chosen = profile.configuration(target, series.pin, site)
    script, batching = profile.cmake_script(target, site), b""
    if site.from_archive and series.pin.archive:
        recipe.unpack_third_party(target, series.pin.archive, site)
        tree = recipe.adapt_tree(repo, tree, series)
        # The batches hold only where the precompiled headers settle the order of includes.
        if profile.is_on(chosen.get("USE_PRECOMPILED_HEADERS")):
            batching = batches.cmake_script(applied, tree)
    contents = mirror.tree_contents(repo, tree)
    env = profile.environment(target, site, chosen)
    native_names = (name for name in contents.entries if not needs_no_compiler(name))
    wanted = {
        "options": files.digest(json.dumps(chosen, sort_keys=True), str(target.python.resolve())),
        "recipe": files.digest(script, repr(series.pin.archive)),
        # CMake finds many sources by pattern, and only when it runs.
        "layout": files.digest(batching, *native_names),
        "native": _native_key(contents.entries),
        "all": files.digest(json.dumps(contents.entries)),
    }
    record = site.folder / "built.json"
    done = files.read_json(record) if (site.build / "build.ninja").exists() else {}
    if done == wanted:
        return
    # What a step is about to change stops counting as done, in case the run is cut off.
    steps = list(wanted)
    first = next(number for number, step in enumerate(steps) if done.get(step) != wanted[step])
    done = {step: wanted[step] for step in steps[:first]}
    files.write_json(record, done)
    ninja.wait_for_new_second(site)
    mirror.sync(contents, site.source, site.folder / "mirror.json")
    site.log.write_bytes(b"")
    if "layout" not in done:
        files.write(site.folder / "project.cmake", script + batching)
        _configure(site, env, afresh="options" not in done)
        files.write_json(record, {step: wanted[step] for step in _CONFIGURED})
    jobs = system.choose_jobs(target)
    try:
        if "native" in done:
            ninja.run(site, env, jobs, "Generating", ["all"])
        else:
            log.info(f"Compiling with {log.count(jobs, 'job')}; the log is {site.log}")
            ninja.build(site, env, jobs, "install")
    except ninja.StepFailed as error:
        raise diagnose.explain(error.printed, site, series.patches) from None
    if "native" not in done:
        list_contents(site, env)
    files.write_json(record, wanted)


def _configure(site: Site, env: Mapping[str, str], *, afresh: bool) -> None:
    log.info("Configuring")
    if afresh:
        # setup.py hands its options to CMake only when there is no cache. Objects stay.
        (site.build / "CMakeCache.txt").unlink(missing_ok=True)
    command: process.Command = (
        [site.python, "setup.py", "build", "--cmake-only"] if afresh else ["cmake", "build"]
    )
    # CMake's probes have random names, so no cache could ever serve them.
    if process.logged(command, site.log, cwd=site.source, env={**env, "CCACHE_DISABLE": "1"}):
        printed = site.log.read_bytes()
        start = printed.find(b"CMake Error")
        shown = b"\n".join(printed[start:].splitlines()[:12]) if start >= 0 else printed
        raise Failure(
            "PyTorch's build could not be configured",
            process.tail(shown),
            f"The whole log: {site.log}",
        )
