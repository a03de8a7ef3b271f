"""Installs the tool's dependencies into the clone's .venv, with the standard library alone."""

import base64
import configparser
import fcntl
import hashlib
import html
import os
import re
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PINS = ROOT / "tools/torchpatch/requirements/tool.txt"
VENV = ROOT / ".venv"
PYTHON = VENV / "bin/python"
HASHED = ("--disable-pip-version-check", "--require-hashes", "-r", PINS)


def wheels_folder() -> Path:
    """A folder in the cache, with the mark that lets `clean` free it."""
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("TORCHPATCH_CACHE") or shared / "torchpatch").expanduser()
    (cache / "tool-wheels").mkdir(parents=True, exist_ok=True)
    (cache / ".tool-wheels.torchpatch").touch()
    return cache / "tool-wheels"


def attempt(*command: str | Path) -> str | None:
    """Run a command; return the end of what it printed if it failed."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return "\n  ".join(result.stdout.strip().splitlines()[-4:]) if result.returncode else None


def pinned_pip(wheels: Path) -> Path | None:
    """pip runs from its wheel, so a Python without ensurepip can use it."""
    for wheel in wheels.glob("pip-*.whl"):
        if hashlib.sha256(wheel.read_bytes()).hexdigest() in PINS.read_text():
            return wheel / "pip"
    return None


def read(address: str) -> bytes:
    parts = urllib.parse.urlsplit(address)
    login, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=host).geturl())
    if login:
        token = base64.b64encode(urllib.parse.unquote(login).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    with urllib.request.urlopen(request, timeout=60) as response:
        return bytes(response.read())


def download_pip(wheels: Path) -> str | None:
    """For a Python with neither ensurepip nor pip, as Ubuntu's is until root adds them."""
    name = f"pip-{re.findall(r'(?m)^pip==([0-9.]+)', PINS.read_text())[0]}-py3-none-any.whl"
    settings = configparser.RawConfigParser()
    files = ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
    settings.read([*map(os.path.expanduser, files), os.environ.get("PIP_CONFIG_FILE", "")])
    index = os.environ.get("PIP_INDEX_URL") or settings.get("global", "index-url", fallback="")
    if not index:
        return (
            f"{sys.executable} has neither ensurepip nor pip. Without root, set PIP_INDEX_URL to\n"
            f"  the address of PyPI's simple index or of your mirror, or put {name}\n"
            f"  in {wheels}. With root, install the package python3-venv."
        )
    page = f"{index.rstrip('/')}/pip/"
    try:
        links = re.findall(rf"""href=["']([^"']*{re.escape(name)})[#"']""", read(page).decode())
        for link in links[:1]:
            (wheels / name).write_bytes(read(urllib.parse.urljoin(page, html.unescape(link))))
    except (OSError, ValueError) as error:
        return f"{page}: {error}"
    return None if pinned_pip(wheels) else f"{page} has no {name} with the pinned checksum."


def download(wheels: Path) -> str | None:
    arguments = ("download", "--dest", wheels, *HASHED)
    if not pinned_pip(wheels):
        for python, module in ((PYTHON, ["ensurepip"]), (sys.executable, ["pip", "--version"])):
            if attempt(python, "-m", *module) is None:
                return attempt(python, "-m", "pip", *arguments)
        if failure := download_pip(wheels):
            return failure
    return attempt(PYTHON, str(pinned_pip(wheels)), *arguments)


def install(offline: bool) -> str | None:
    """Install through a folder of wheels in the cache, so that a second clone needs no network."""
    wheels = wheels_folder()

    def from_cache() -> str | None:
        pip = str(pinned_pip(wheels))
        return attempt(PYTHON, pip, "install", "--no-index", "--find-links", wheels, *HASHED)

    if failure := attempt(sys.executable, "-m", "venv", "--clear", "--without-pip", VENV):
        return failure
    if pinned_pip(wheels) and from_cache() is None:
        return None
    if offline:
        return "OFFLINE=1 uses only what `make fetch` cached."
    return download(wheels) or from_cache()


def main() -> None:
    offline = os.environ.get("OFFLINE", "").lower() in ("1", "yes", "true", "on")
    stamp = VENV / "installed.txt"
    with PINS.open("rb") as pins:
        fcntl.flock(pins, fcntl.LOCK_EX)
        wanted = pins.read()
        if stamp.exists() and stamp.read_bytes() == wanted and PYTHON.exists():
            return
        print(f"Setting up {VENV}", flush=True)
        if failure := install(offline or "--offline" in sys.argv):
            said = re.sub(r"://[^/\s]*@", "://***@", failure)
            sys.exit(f"error: could not install torchpatch's dependencies\n  {said}")
        stamp.write_bytes(wanted)


if __name__ == "__main__":
    main()
