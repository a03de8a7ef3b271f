"""Installs the tool's dependencies into the clone's .venv, with the standard library alone."""

import fcntl
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PINS = ROOT / "tools/torchpatch/requirements/tool.txt"
VENV = ROOT / ".venv"


def cache() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("TORCHPATCH_CACHE") or shared / "torchpatch").expanduser()


def attempt(*command: str | Path) -> str | None:
    """Run a command; return the end of what it printed if it failed."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return "\n  ".join(result.stdout.strip().splitlines()[-4:]) if result.returncode else None


def ensure_system_packages(offline: bool) -> None:
    present = {"git": shutil.which("git"), "python3-venv": importlib.util.find_spec("ensurepip")}
    missing = [name for name, found in present.items() if not found]
    if missing and os.geteuid() == 0 and shutil.which("apt-get") and not offline:
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        attempt("apt-get", "update")
        if attempt("apt-get", "install", "-y", "--no-install-recommends", *missing) is None:
            return
    if missing:
        names = " ".join(missing)
        sys.exit(f"error: system packages are missing\n  Run: sudo apt-get install {names}")


def install(offline: bool) -> str | None:
    """Install through a folder of wheels in the cache, so that a second clone needs no network."""
    wheels = cache() / "tool-wheels"
    pip = [VENV / "bin/python", "-m", "pip", "--disable-pip-version-check"]
    local = [*pip, "install", "--no-index", "--find-links", wheels, "-r", PINS]
    if failure := attempt(sys.executable, "-m", "venv", "--clear", VENV):
        return failure
    if wheels.is_dir() and attempt(*local) is None:
        return None
    if offline:
        return "OFFLINE=1 uses only what `make fetch` cached."
    return attempt(*pip, "download", "--dest", wheels, "-r", PINS) or attempt(*local)


def main() -> None:
    offline = os.environ.get("OFFLINE", "") in ("1", "yes", "true", "on") or "--offline" in sys.argv
    stamp = VENV / "installed.txt"
    with PINS.open("rb") as pins:
        fcntl.flock(pins, fcntl.LOCK_EX)
        wanted = pins.read()
        if stamp.exists() and stamp.read_bytes() == wanted and (VENV / "bin/python").exists():
            return
        print(f"Setting up {VENV}", flush=True)
        ensure_system_packages(offline)
        if failure := install(offline):
            sys.exit(f"error: could not install torchpatch's dependencies\n  {failure}")
        stamp.write_bytes(wanted)


if __name__ == "__main__":
    main()
