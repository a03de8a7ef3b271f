"""Gives an author's editor a compile_commands.json for the checkout."""

import json
import re
from pathlib import Path

from torchpatch import files
from torchpatch.build import batches
from torchpatch.build.site import Site
from torchpatch.git import editing

NAME = "compile_commands.json"


def link_compile_commands(site: Site, checkout: Path) -> None:
    """Link it into the checkout, if git ignores that name and the user has none of their own."""
    original, link = site.build / NAME, checkout / NAME
    adapted = site.folder / "editor" / f"{files.digest(str(checkout))[:16]}.json"
    if not original.exists() or (link.exists() and link.resolve().parent.name != "editor"):
        return
    if not editing.is_ignored(checkout, NAME):
        return
    if not adapted.exists() or adapted.stat().st_mtime_ns < original.stat().st_mtime_ns:
        listed = json.loads(original.read_bytes())
        single = (one for entry in listed for one in batches.apart(entry, site))
        entries = [_adapt(one, site, checkout) for one in single]
        files.write_json(adapted, entries)
        adapted.touch()
    if link.resolve() != adapted:
        link.unlink(missing_ok=True)
        link.symlink_to(adapted)


def _adapt(entry: dict[str, str], site: Site, checkout: Path) -> dict[str, str]:
    """Prefer the checkout's files; generated ones and third parties stay in the mirror."""
    file = Path(entry["file"])
    if (
        not file.is_relative_to(site.source)
        or not (own := checkout / file.relative_to(site.source)).exists()
    ):
        return entry
    command = re.sub(r" -Xclang -include(-pch)? -Xclang \S+", "", entry["command"])
    first = f' "-I{checkout}/aten/src" "-I{checkout}" -I'
    command = command.replace(" -I", first, 1).replace(f"-c {file}", f'-c "{own}"')
    return entry | {"file": str(own), "command": command}
