"""The release that ONTO names: brings it into the checkout, and edits base.toml for it."""

import re
import shutil
from pathlib import Path
from typing import Any

import tomlkit

from torchpatch import files, git, log, process
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.git import remotes
from torchpatch.series.load import Series
from torchpatch.series.pin import Pin, read_pin
from torchpatch.series.text import read_text
from torchpatch.source import base as bases
from torchpatch.source import download, index, official
from torchpatch.source.base import Source
from torchpatch.source.checkout import Checkout
from torchpatch.wheels import variant

RELEASE = re.compile(r"\d+\.\d+(\.\d+)?")
_KINDS = "ONTO is a release, a git tag, branch or commit, a wheel, another line, or a base.toml."
_OF_A_RELEASE = ("version", "commit", "python_sha256", "archive", "wheels")


def new_pin(
    source: Source, python: Path, series: Series, checkout: Checkout, onto: str
) -> tuple[Pin, str]:
    """The pin for `onto`, and a base.toml that has it."""
    repo, given = checkout.path, Path(onto).expanduser()
    if given.suffix in (".toml", ".whl") and not given.is_file():
        raise Failure(f"ONTO={onto} does not exist", _KINDS)
    # A new line is named for the release that it is about to move to.
    others = {one.parent.name: one for one in series.folder.parent.glob("*/base.toml")}
    others.pop(series.line, None)
    if file := given if given.suffix == ".toml" else others.get(onto):
        return read_pin(file), read_text(file)
    if given.suffix == ".whl" or (checkout.base.synthetic and RELEASE.fullmatch(onto)):
        if given.suffix == ".whl":
            wheel, pin = given, _pin_of_wheel(source.cache, series.pin, given)
        else:
            wheel, pin = official_release(source.cache, python, series.pin, onto)
        if not bases.find_base(repo, pin):
            log.info(f"Importing PyTorch {pin.version}")
            bases.synthesize_base(repo, pin, "wheel", official.source_files(wheel))
    else:
        pin = _from_git(source, series.pin, checkout, onto)
    if pin.commit == series.pin.commit:
        return series.pin, read_text(series.folder / "base.toml")
    if series.pin.archive or (series.pin.wheels and not pin.wheels):
        log.warn("the new base.toml will lack the old release's archive and wheel checksums")
    return pin, text_of(pin)


def official_release(cache: Cache, python: Path, old: Pin, version: str) -> tuple[Path, Pin]:
    """The release's wheel for `python`, and a pin of all its wheels. Offline, of those cached."""
    at_hand = cache.downloads.glob(f"torch-{version}-*.whl")
    wheels = {} if cache.offline else index.wheels_of(cache, "torch", version)
    wheels = wheels or {one.name: download.checksum(cache, one) for one in sorted(at_hand)}
    if not wheels:
        where = "the cache has" if cache.offline else "pip's indexes list"
        raise Failure(f"{where} no wheel of PyTorch {version}", f"Put one in {cache.downloads}")
    wheel = official.obtain(cache, Pin(version, "", wheels=wheels), python)
    return wheel, _pin_of_wheel(cache, old, wheel, wheels)


def _pin_of_wheel(cache: Cache, old: Pin, wheel: Path, wheels: dict[str, str] | None = None) -> Pin:
    with official.opened(wheel) as archive:
        version = official.version_of(archive).public
        found = re.search(
            rb"git_version = ['\"]([0-9a-f]{40})", archive.read(official.VERSION_FILE)
        )
    if not found:
        raise Failure(f"{wheel} does not say which commit it was built from", _KINDS)
    sha256 = download.checksum(cache, wheel)
    if not download.cached(cache, wheel.name, sha256):
        with files.replacing(cache.downloads / wheel.name) as partial:
            shutil.copyfile(wheel, partial)
        cache.mark(cache.downloads / wheel.name)
    wheels = wheels or {wheel.name: sha256}
    return Pin(
        version, found[1].decode(), old.repository, None, wheels, variant.python_sha256(wheel)
    )


def _from_git(source: Source, old: Pin, checkout: Checkout, onto: str) -> Pin:
    repo = checkout.path
    names = [f"v{onto}", onto] if RELEASE.fullmatch(onto) else [onto]
    commit = next(filter(None, (git.resolve(repo, name) for name in names)), None)
    commit = commit or _fetch(source, old, checkout, names)
    file = f"{commit}:version.txt"
    stated = git.read_blob(repo, file).decode().strip() if git.has_object(repo, file) else ""
    found = RELEASE.fullmatch(onto.removeprefix("v")) or RELEASE.match(stated)
    if not found:
        log.warn(f"{onto} has no version.txt, so base.toml keeps the version {old.version}")
    return Pin(found[0] if found else old.version, commit, old.repository)


def _fetch(source: Source, old: Pin, checkout: Checkout, names: list[str]) -> str:
    repo = checkout.path
    if not checkout.managed:
        raise Failure(
            f"ONTO={names[-1]} is not a commit of {repo}", "Fetch it there first.", _KINDS
        )
    url = bases.clone_url(source, old)
    if source.cache.offline and not Path(url).exists():
        raise Failure(f"OFFLINE=1 forbids fetching {names[-1]} from {url}")
    for name in names:
        # Only a mirror on this disk can expand a short commit id.
        wanted = Path(url).is_dir() and git.resolve(Path(url), name) or name
        result = remotes.fetch(repo, url, f"+{wanted}:refs/torchpatch/onto", depth=1)
        if result.returncode == 0 and (commit := git.resolve(repo, "refs/torchpatch/onto")):
            return commit
    raise Failure(f"could not get {names[-1]} from {url}", process.tail(result.stderr, 2), _KINDS)


def text_of(pin: Pin) -> str:
    keys = ("version", "commit", "repository", "python_sha256", "wheels")
    return tomlkit.dumps({key: getattr(pin, key) for key in keys if getattr(pin, key)})


def repinned(text: str, new_text: str, old_text: str | None) -> str:
    """base.toml's `text` with the new release. All else stays, edits since `old_text` too."""
    document, new = tomlkit.parse(text), tomlkit.parse(new_text)
    moved = tomlkit.parse(old_text or new_text).get("repository") != new.get("repository")
    for key in (*["repository"] * moved, *_OF_A_RELEASE):
        if key == "wheels" and key in document:
            # Comments at the end of the file belong to its last table.
            table: Any = document[key]
            for name in set(table) - set(new.get(key, ())):
                del table[name]
            table.update(new.unwrap().get(key, {}))
            if table or "#" in table.as_string():
                continue
        if key not in new:
            document.pop(key, None)
        elif document.get(key) != new[key]:
            document[key] = new[key] if key == "archive" else new.unwrap()[key]
    return tomlkit.dumps(document)
