"""run the benchmarks"""

from torchpatch.cli import build, options
from torchpatch.cli.request import Request
from torchpatch.errors import Failure
from torchpatch.testing import benchmarks

ONLY = options.names("ONLY", "the benchmarks to run, by their names in tools/bench")
QUICK = options.switch("QUICK", "run the quick ones alone, at their smallest size")
REST = "after --, options for the benchmark's script"
OPTIONS = (ONLY, QUICK, *build.OPTIONS)


def run(request: Request) -> int:
    found = benchmarks.find(request.project.root)
    if request[QUICK]:
        found = {name: one for name, one in found.items() if one.quick is not None}
    if unknown := [name for name in request[ONLY] if name not in found]:
        raise Failure(f"ONLY={unknown[0]} is not one of {', '.join(found)}")
    target = build.target_of(request)
    bench = benchmarks.Bench(target, request.selection, request.source, request.project.dist)
    for name in request[ONLY] or found:
        print(f"\n## {name}\n", flush=True)
        smallest = found[name].quick if request[QUICK] else None
        bench.run(found[name], [*(smallest or ()), *request.rest])
    return 0
