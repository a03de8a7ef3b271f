"""The release that ONTO names: brings it into the checkout, and writes its base.toml."""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from torchpatch import environments, files, git, log, process
from torchpatch.errors import Failure
from torchpatch.series.load import Series
from torchpatch.series.pin import Pin, read_pin
from torchpatch.series.text import read_text
from torchpatch.settings import Settings
from torchpatch.source import base as bases
from torchpatch.source import download, official
from torchpatch.source.checkout import Checkout

_RELEASE = re.compile(r"\d+\.\d+(\.\d+)?")
_KINDS = "ONTO is a release, a git tag, branch or commit, a wheel, another line, or a base.toml."


def new_pin(settings: Settings, series: Series, checkout: Checkout, onto: str) -> tuple[Pin, str]:
    """The pin for `onto` and the text of its base.toml."""
    repo, given = checkout.path, Path(onto).expanduser()
    if given.suffix in (".toml", ".whl") and not given.is_file():
        raise Failure(f"ONTO={onto} does not exist", _KINDS)
    # A new line is named for the release that it is about to move to.
    others = {one.parent.name: one for one in series.folder.parent.glob("*/base.toml")}
    others.pop(series.line, None)
    if file := given if given.suffix == ".toml" else others.get(onto):
        pin = read_pin(file)
        if checkout.managed and not bases.find_base(repo, pin):
            bases.import_base(repo, settings.source, pin)
        return pin, read_text(file)
    if given.suffix == ".whl":
        pin = _from_wheel(settings, series.pin, repo, given)
    elif checkout.base.synthetic and _RELEASE.fullmatch(onto):
        pin = _from_wheel(settings, series.pin, repo, _wheel_of(settings, onto))
    else:
        pin = _from_git(settings, series.pin, checkout, onto)
    old = read_text(series.folder / "base.toml")
    if pin.commit == series.pin.commit:
        return series.pin, old
    if series.pin.archive or (series.pin.wheels and not pin.wheels):
        log.warn("the new base.toml will lack the old release's archive and wheel checksums")
    return pin, _text(old, pin)


def _from_wheel(settings: Settings, old: Pin, repo: Path, wheel: Path) -> Pin:
    with official.opened(wheel) as archive:
        version = official.version_of(archive).public
        found = re.search(
            rb"git_version = ['\"]([0-9a-f]{40})", archive.read(official.VERSION_FILE)
        )
    if not found:
        raise Failure(f"{wheel} does not say which commit it was built from", _KINDS)
    sha256 = download.checksum(settings.cache, wheel)
    pin = Pin(version, found[1].decode(), old.repository, wheels={wheel.name: sha256})
    if not download.cached(settings.cache, wheel.name, sha256):
        with files.replacing(settings.cache.downloads / wheel.name) as partial:
            shutil.copyfile(wheel, partial)
    if not bases.find_base(repo, pin):
        log.info(f"Importing PyTorch {version}")
        bases.synthesize_base(repo, pin, "wheel", official.source_files(wheel))
    return pin


def _wheel_of(settings: Settings, release: str) -> Path:
    major, minor = environments.python_version(settings.python)
    if cached := sorted(settings.cache.downloads.glob(f"torch-{release}-cp{major}{minor}-*.whl")):
        return cached[0]
    if settings.cache.offline:
        raise Failure(f"OFFLINE=1 forbids downloading PyTorch {release}", "Set ONTO to its wheel.")
    log.info(f"Downloading the wheel of PyTorch {release}")
    settings.cache.downloads.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=settings.cache.downloads, prefix=".pip-") as folder:
        options = ["--quiet", "--no-deps", "--no-cache-dir", "--only-binary=:all:"]
        options += ["--python-version", f"{major}.{minor}", "--dest", folder]
        command = [sys.executable, "-m", "pip", "download", *options, f"torch=={release}"]
        env = environments.clean_variables() | {"PIP_CONSTRAINT": "/dev/null"}
        result = process.run(command, env=env, check=False)
        for wheel in Path(folder).glob("torch-*.whl"):
            return wheel.replace(settings.cache.downloads / wheel.name)
    raise Failure(f"could not download PyTorch {release}", process.tail(result.stderr, 2), _KINDS)


def _from_git(settings: Settings, old: Pin, checkout: Checkout, onto: str) -> Pin:
    repo = checkout.path
    names = [f"v{onto}", onto] if _RELEASE.fullmatch(onto) else [onto]
    commit = next(filter(None, (git.resolve(repo, name) for name in names)), None)
    commit = commit or _fetch(settings, old, checkout, names)
    stated = git.run(repo, "cat-file", "blob", f"{commit}:version.txt", check=False).stdout
    found = _RELEASE.fullmatch(onto.removeprefix("v")) or _RELEASE.match(stated.decode().strip())
    if not found:
        log.warn(f"{onto} has no version.txt, so base.toml keeps the version {old.version}")
    return Pin(found[0] if found else old.version, commit, old.repository)


def _fetch(settings: Settings, old: Pin, checkout: Checkout, names: list[str]) -> str:
    repo = checkout.path
    if not checkout.managed:
        raise Failure(
            f"ONTO={names[-1]} is not a commit of {repo}", "Fetch it there first.", _KINDS
        )
    url = bases.clone_url(settings.source, old)
    if settings.cache.offline and not Path(url).exists():
        raise Failure(f"OFFLINE=1 forbids fetching {names[-1]} from {url}")
    for name in names:
        # Only a mirror on this disk can expand a short commit id.
        wanted = Path(url).is_dir() and git.resolve(Path(url), name) or name
        options = ["--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--"]
        result = git.run(repo, "fetch", *options, url, wanted, check=False, user_config=True)
        if result.returncode == 0 and (commit := git.resolve(repo, "FETCH_HEAD")):
            return commit
    raise Failure(f"could not get {names[-1]} from {url}", process.tail(result.stderr, 2), _KINDS)


def _text(old: str, pin: Pin) -> str:
    """The old file's opening lines and comments, with the new release's values."""
    opening = re.split(r"(?m)^\s*\[", old)[0]
    opening = re.sub(r"(?m)^\s*(wheels|archive)\b.*\n?", "", opening).rstrip() + "\n"
    for key, value in (("version", pin.version), ("commit", pin.commit)):
        opening = re.sub(rf"""(?m)^(\s*{key}\s*=\s*)["'].*?["']""", rf'\1"{value}"', opening)
    return opening + _wheels_table(pin.wheels)


def _wheels_table(wheels: Mapping[str, str]) -> str:
    rows = "".join(f'{json.dumps(name)} = "{sha256}"\n' for name, sha256 in wheels.items())
    return rows and f"\n[wheels]\n{rows}"
