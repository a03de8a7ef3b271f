"""Turns a failed build step into the compiler's message and the patches behind it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from torchpatch.build.site import Site
from torchpatch.errors import Failure
from torchpatch.series.patch import Patch

_SHOWN_LINES = 12
_ERROR = re.compile(r"(?m)^(\S.*?):\d+(?::\d+)?: (?:fatal )?error")
_MENTIONED = re.compile(
    r'(?m)^(?:In file included from |\s+from |\s+File ")?(\S[^:"\n]*?)(?::\d+|", line)'
)
_NOISE = ("FAILED: ", "ccache ", "cd ", ": && ", "ninja: build stopped")


def explain(printed: str, site: Site, patches: Sequence[Patch]) -> Failure:
    lines = [line for line in printed.splitlines() if line.strip() and not line.startswith(_NOISE)]
    if printed.startswith("CMake Error"):
        cause = "PyTorch's build could not be configured"
        return Failure(cause, *lines[:_SHOWN_LINES], f"The whole log: {site.log}")
    first = next((number for number, line in enumerate(lines) if _ERROR.match(line)), None)
    shown = lines[-_SHOWN_LINES:] if first is None else lines[first : first + _SHOWN_LINES]
    error = _ERROR.search(printed)
    cause = f"{_in_tree(site, error[1])} does not compile" if error else "the build failed"
    advice = [line.replace(f"{site.source}/", "").removeprefix("../")[:240] for line in shown]
    blamed = False
    for file in dict.fromkeys(_in_tree(site, name) for name in _MENTIONED.findall(printed)):
        if names := [patch.name for patch in patches if file in patch.paths]:
            advice.append(f"Patches that touch {file}: {', '.join(names)}")
            blamed = True
    if error and not blamed:
        advice.append("No patch touches that file; look at edits in the checkout.")
    if "No space left on device" in printed:
        advice.append("Free some space (`make clean` shows the cache) and run this again.")
    if re.search(r"\bKilled\b|out of memory", printed):
        advice.append("The machine may have run out of memory: try fewer JOBS.")
    return Failure(cause, *advice, f"The whole log: {site.log}")


def _in_tree(site: Site, name: str) -> str:
    path = Path(os.path.normpath(site.build / name))
    return str(path.relative_to(site.source)) if path.is_relative_to(site.source) else name
