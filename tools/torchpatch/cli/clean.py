"""show what the cache holds, and free it"""

from torchpatch import cache, log
from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.project import PROFILES

LINE = options.value("LINE", "free what belongs to this line", str, typed_only=True)
PROFILE = options.value(
    "PROFILE", "free what belongs to this profile", options.one_of(PROFILES), typed_only=True
)
ALL = options.switch("ALL", "free all that the tool made, downloads included", typed_only=True)
OPTIONS = (LINE, PROFILE, ALL)


def run(request: Request) -> int:
    line, profile, everything = request[LINE], request[PROFILE], request[ALL]
    items, kept = request.cache.items(), 0
    print(request.cache.root)
    for item, size in zip(items, cache.sizes(items), strict=True):
        matches = line in (None, item.line) and profile in (None, item.profile)
        chosen = matches if line or profile else everything
        if chosen:
            request.cache.free(item)
        else:
            kept += size
        name = str(item.path.relative_to(request.cache.root))
        print(f"  {name:<72}{size / 1e6:>8,.0f} MB{'  freed' if chosen else ''}")
    print(f"  {'kept in all':<72}{kept / 1e6:>8,.0f} MB")
    if not (line or profile or everything):
        log.info("To free some: make clean LINE=2.6.0 [PROFILE=dev], or make clean ALL=1")
    return 0
