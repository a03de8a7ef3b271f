"""apply if needed, compile, and write a wheel to dist/"""

from torchpatch.build import toolchain
from torchpatch.build.target import Target
from torchpatch.build.wheel import build_wheel
from torchpatch.cli import options
from torchpatch.cli.request import Request
from torchpatch.tree.apply import apply

REMOTE_CACHE = options.value("REMOTE_CACHE", "one of ccache's remote storages, to share work", str)
DISTCC_HOSTS = options.value("DISTCC_HOSTS", "machines to compile on, in distcc's format", str)
TOOLCHAIN = options.value(
    "TOOLCHAIN",
    "pinned (default, from conda-forge) or system (this machine's, with CC and CXX)",
    options.one_of(toolchain.CHOICES),
)
OPTIONS = (TOOLCHAIN, REMOTE_CACHE, DISTCC_HOSTS)
"""Every command that may compile takes these."""


def target_of(request: Request) -> Target:
    return Target(
        request.cache,
        request.python,
        request[options.PROFILE],
        request[options.JOBS],
        request[REMOTE_CACHE],
        request[DISTCC_HOSTS],
        request[TOOLCHAIN],
    )


def run(request: Request) -> int:
    target = target_of(request)
    applied = apply(request.selection, request.source, allow_rewritten=True)
    print(build_wheel(target, applied, request.project.dist))
    return 0
