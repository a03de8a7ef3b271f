"""Which files of a finished build go into the wheel."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from torchpatch import files, log, process
from torchpatch.build import libraries
from torchpatch.build.site import Site
from torchpatch.errors import Failure
from torchpatch.project import PACKAGE

# Files whose content, not only whose name, can change what setup.py packages.
_DECISIVE = re.compile(
    r"(tools|torchgen|cmake|aten/src/ATen/templates)/|.*(\.yaml|CMakeLists\.txt)$|[^/]+$|torch/csrc/stub\.c$"
)


@dataclass(frozen=True)
class WheelContents:
    files: Mapping[str, str]
    """Each member's path on disk, by its name in the wheel."""
    dist_info: Path
    tag: str


def list_contents(site: Site, env: Mapping[str, str]) -> WheelContents:
    """setup.py's answer, asked for again only when it could differ."""
    folder = site.folder / "package"
    script = PACKAGE / "build/data/list_contents.py"
    mirrored = files.read_json(site.folder / "mirror.json")
    built = files.read_json(site.folder / "built.json")
    names = (
        f"{name} {value}" if _DECISIVE.match(name) else name
        for name, value in mirrored.items()
        if not name.startswith("test/")
    )
    key = files.digest(built["options"], built["recipe"], script.read_bytes(), "\n".join(names))
    record = files.read_json(folder / "listed.json")
    if record.get("key") != key:
        log.info("Listing the wheel's files")
        files.remove(folder)
        folder.mkdir()
        if process.logged([site.python, script, folder], site.log, cwd=site.source, env=env):
            raise Failure(
                "setup.py could not list the wheel's files",
                process.tail(site.log.read_bytes()),
                f"The whole log: {site.log}",
            )
        record = files.read_json(folder / "contents.json")
        own = _without_leftovers(site, record["files"])
        record |= {"key": key, "files": own | libraries.bundle(own, folder / "bundled", env)}
        files.write_json(folder / "listed.json", record)
    return WheelContents(record["files"], Path(record["dist_info"]), record["tag"])


def _without_leftovers(site: Site, listed: Mapping[str, str]) -> dict[str, str]:
    """Drop the headers that an earlier tree installed and this one does not."""
    installed = set((site.build / "install_manifest.txt").read_text().splitlines())
    return {
        name: path
        for name, path in listed.items()
        if path in installed or not name.startswith("torch/include/")
    }
