"""run the benchmarks"""

from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.testing.benchmarks import BENCHMARKS, run_benchmark

ONLY = options.some_of("ONLY", "the benchmarks to run", tuple(BENCHMARKS))
REST = "after --, options for the benchmark's script"
OPTIONS = (ONLY,)


def run(request: Request) -> int:
    settings = request.settings
    names = request[ONLY] or tuple(BENCHMARKS)
    for name in names:
        print(f"\n## {name}\n", flush=True)
        run_benchmark(settings, name, request.rest)
    return 0
