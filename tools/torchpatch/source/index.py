"""Files of Python projects, from the indexes and folders that pip is set to."""

import html.parser
import importlib
import tempfile
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from torchpatch import environments
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.source import download


class Link(NamedTuple):
    name: str
    address: str
    sha256: str | None
    """As the index gives it."""


def obtain(cache: Cache, project: str, name: str, sha256: str) -> Path:
    """The project's wheel or source distribution of that file name. Nothing in it is run."""

    def addresses() -> Iterator[str]:
        return (link.address for link in _links(project) if link.name == name)

    advice = f"It is looked for among the files of {project}, where pip is set to look."
    return download.obtain(cache, name, sha256, addresses, advice)


def wheels_of(cache: Cache, project: str, version: str) -> dict[str, str]:
    """The SHA-256 of each wheel of a release, by file name, as the indexes list them."""
    if cache.offline:
        raise Failure(f"OFFLINE=1 forbids asking pip's index for {project} {version}")
    found: dict[str, str] = {}
    for link in _links(project):
        try:
            release = parse_wheel_filename(link.name)[:2]
        except InvalidWheelFilename:
            continue
        if link.sha256 and release == (canonicalize_name(project), Version(version)):
            found.setdefault(link.name, link.sha256)
    return dict(sorted(found.items()))


def main_address() -> str:
    default = importlib.import_module("pip._internal.models.index").PyPI.simple_url
    return environments.pip_settings().get("index-url") or str(default)


def _links(project: str) -> Iterator[Link]:
    """Each place's files in turn. Where none of the indexes answers, the first error is raised."""
    settings = environments.pip_settings()
    places = settings.get("find-links", "").split()
    indexes = []
    if environments.uses_index():
        given = [main_address(), settings.get("extra-index-url", "")]
        indexes = [
            f"{one.rstrip('/')}/{canonicalize_name(project)}/" for one in " ".join(given).split()
        ]
    errors = {}
    for place in (*places, *indexes):
        try:
            yield from _listed(place)
        except download.Unavailable as error:
            errors[place] = error.cause
    if indexes and errors.keys() >= set(indexes):
        raise Failure(f"could not list the files of {project}", errors[indexes[0]])


def _listed(place: str) -> Iterator[Link]:
    parts = urllib.parse.urlsplit(place)
    if parts.scheme in ("", "file"):
        path = Path(urllib.parse.unquote(parts.path)).expanduser().absolute()
        if path.is_dir() and not (path / "index.html").exists():
            yield from (Link(one.name, one.as_uri(), None) for one in path.iterdir())
            return
        place = (path / "index.html" if path.is_dir() else path).as_uri()
    page = _Page()
    with tempfile.NamedTemporaryFile() as file:
        found_at = download.save(place, Path(file.name))
        page.feed(file.read().decode(errors="replace"))
    for reference in page.references:
        link = urllib.parse.urlsplit(urllib.parse.urljoin(found_at, reference))
        # The index's login holds for the files on its own host alone.
        if (link.scheme, link.netloc) == (parts.scheme, parts.netloc.rpartition("@")[2]):
            link = link._replace(netloc=parts.netloc)
        sha256 = dict(urllib.parse.parse_qsl(link.fragment)).get("sha256")
        yield Link(urllib.parse.unquote(link.path.rpartition("/")[2]), link.geturl(), sha256)


class _Page(html.parser.HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.references: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (reference := dict(attrs).get("href")):
            self.references.append(reference)
