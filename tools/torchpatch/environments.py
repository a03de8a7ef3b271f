"""Private Python environments, made with uv from the indexes that pip is set to."""

import ast
import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import uv

from torchpatch import files, log, process
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.project import PACKAGE

_UV_NAMES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "HTTPS_PROXY",
}


def pins(name: str) -> Path:
    """The packages of requirements/`name`.in and all that they need, each with its hashes."""
    return PACKAGE / "requirements" / f"{name}.txt"


def ensure(
    cache: Cache, folder: Path, python: Path, pinned: Sequence[Path], unpinned: Sequence[str] = ()
) -> Path:
    """Make `folder` an environment of `python` with these packages, and return its interpreter.

    `unpinned` is for what only the user's own wheel or source asks for.
    """
    stamp = folder / "torchpatch-packages"
    wanted = files.digest(str(python.resolve()), *map(files.sha256, pinned), *unpinned).encode()
    interpreter = folder / "bin" / "python"
    with cache.locked(folder):
        if not (interpreter.exists() and stamp.exists() and stamp.read_bytes() == wanted):
            log.info(f"Setting up {folder}")
            files.remove(folder)
            run_uv(cache, "venv", "--python", python, folder)
            for file in pinned:
                # uv splits a requirements file's path at spaces, so it reads this one from a pipe.
                options = ("--python", interpreter, "--require-hashes", "--no-deps", "-r", "-")
                run_uv(cache, "pip", "install", *options, stdin=file.read_bytes())
            if unpinned:
                install(cache, interpreter, *unpinned)
            files.write(stamp, wanted)
    return interpreter


def named(cache: Cache, name: str) -> Path:
    """The interpreter of an environment for the tool's own use, with `pins(name)`."""
    return ensure(cache, cache.environment(name), Path(sys.executable), [pins(name)])


def install(cache: Cache, interpreter: Path, *arguments: str | Path) -> None:
    run_uv(cache, "pip", "install", "--python", interpreter, *arguments)


def run_uv(cache: Cache, *arguments: str | Path, stdin: bytes = b"") -> None:
    settings = pip_settings()
    env = {_UV_NAMES[key]: " ".join(settings[key].split()) for key in _UV_NAMES.keys() & settings}
    if "UV_FIND_LINKS" in env:
        env["UV_FIND_LINKS"] = env["UV_FIND_LINKS"].replace(" ", ",")
    # pip takes the best release that any index has. The hashes keep that safe.
    env |= {"UV_INDEX_STRATEGY": "unsafe-best-match"} | clean_variables()
    env.setdefault("UV_CACHE_DIR", str(cache.uv))
    env["UV_PYTHON_DOWNLOADS"] = "never"
    if cache.offline:
        env["UV_OFFLINE"] = "1"
    more = ["--no-index"] if not uses_index() and arguments[0] == "pip" else []
    command = [uv.find_uv_bin(), "--quiet", "--no-config", *arguments, *more]
    result = process.run(command, env=env, stdin=stdin, check=False)
    if result.returncode:
        advice = ["OFFLINE=1 uses only what `make fetch` cached."] if cache.offline else []
        raise Failure("could not set up a Python environment", process.tail(result.stderr), *advice)


def uses_index() -> bool:
    return pip_settings().get("no-index", "").lower() not in ("1", "true", "yes", "on")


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
def pip_settings() -> dict[str, str]:
    """What pip's files and variables set for an install, by the name of each option."""
    listed = process.output([sys.executable, "-m", "pip", "config", "list"])
    found = [line.partition("=") for line in listed.splitlines() if "=" in line]
    return {
        name.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")
        for name, _, value in found
        if name.startswith(section)
    }
