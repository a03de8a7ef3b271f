"""Private Python environments in the cache, made with uv from the index that pip is set to."""

import ast
import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import uv

from torchpatch import files, log, process
from torchpatch.errors import Failure
from torchpatch.settings import PACKAGE, Settings

_UV_NAMES = {"index-url": "UV_INDEX_URL", "cert": "SSL_CERT_FILE", "proxy": "HTTPS_PROXY"}


def requirements(name: str) -> list[str]:
    """The pinned packages in requirements/`name`.txt."""
    lines = (PACKAGE / "requirements" / f"{name}.txt").read_text().splitlines()
    return [line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")]


def ensure(
    settings: Settings, folder: Path, packages: Sequence[str], python: Path | None = None
) -> Path:
    """Make `folder` an environment that holds `packages`, and return its interpreter."""
    base = python or settings.python
    stamp = folder / "torchpatch-packages"
    wanted = files.digest(str(base.resolve()), *packages).encode()
    interpreter = folder / "bin" / "python"
    with files.locked(folder.with_name(folder.name + ".lock"), str(folder)):
        if not (interpreter.exists() and stamp.exists() and stamp.read_bytes() == wanted):
            log.info(f"Setting up {folder}")
            files.remove(folder)
            run_uv(settings, "venv", "--python", base, folder)
            install(settings, interpreter, *packages)
            files.write(stamp, wanted)
    return interpreter


def named(settings: Settings, name: str, *more: str) -> Path:
    """The interpreter of an environment for the tool's own use, with requirements/`name`.txt."""
    packages = [*requirements(name), *more]
    return ensure(settings, settings.cache / "environments" / name, packages, Path(sys.executable))


def install(settings: Settings, interpreter: Path, *arguments: str | Path) -> None:
    run_uv(settings, "pip", "install", "--python", interpreter, *arguments)


def run_uv(settings: Settings, *arguments: str | Path) -> None:
    command = [uv.find_uv_bin(), "--quiet", "--no-config", *arguments]
    env = _pip_settings() | clean_variables()
    env.setdefault("UV_CACHE_DIR", str(settings.cache / "uv"))
    env["UV_PYTHON_DOWNLOADS"] = "never"
    if settings.offline:
        env["UV_OFFLINE"] = "1"
    result = process.run(command, env=env, check=False)
    if result.returncode:
        advice = ["OFFLINE=1 uses only what `make fetch` cached."] if settings.offline else []
        raise Failure("could not set up a Python environment", process.tail(result.stderr), *advice)


def clean_variables() -> dict[str, str]:
    """This process's variables, less those that would leak one environment into another."""
    leaks = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "PYTEST_ADDOPTS", "MAKEFLAGS", "MFLAGS")
    return {name: value for name, value in os.environ.items() if name not in leaks}


def activated(interpreter: Path) -> dict[str, str]:
    """Variables for running `interpreter` with its environment's programs on PATH."""
    env = clean_variables()
    return env | {"PATH": os.pathsep.join([str(interpreter.parent), env.get("PATH", os.defpath)])}


@functools.cache
def python_version(interpreter: Path) -> tuple[int, int]:
    if interpreter.resolve() == Path(sys.executable).resolve():
        return sys.version_info[:2]
    printed = process.output([interpreter, "-c", "import sys; print(*sys.version_info[:2])"])
    major, minor = map(int, printed.split())
    return major, minor


@functools.cache
def _pip_settings() -> dict[str, str]:
    """pip's mirror, certificate and proxy, under the names that uv reads."""
    listed = process.output([sys.executable, "-m", "pip", "config", "list"])
    found = dict(line.split("=", 1) for line in listed.splitlines() if "=" in line)
    return {
        variable: ast.literal_eval(found[f"{section}.{key}"])
        for section in ("global", "install", ":env:")
        for key, variable in _UV_NAMES.items()
        if f"{section}.{key}" in found
    }
