"""download all that the other commands need into the cache"""

from torchpatch import log
from torchpatch.build import compiled, profile, recipe, toolchain
from torchpatch.build.site import site_for
from torchpatch.cli import build, options, verify
from torchpatch.cli.request import Request
from torchpatch.lint import code, lintrunner
from torchpatch.source import base, checkout
from torchpatch.testing import runtime, selftest
from torchpatch.upstream import ghstack

PARTS = ("source", "build", "wheel", "verify", "tools")
ONLY = options.some_of("ONLY", "fetch for some steps alone", PARTS)
OPTIONS = (ONLY, *build.OPTIONS)


def run(request: Request) -> int:
    parts = request[ONLY] or PARTS
    target, series = build.target_of(request), request.selection.load()
    origin = base.choose_origin(request.source, series.pin)
    if "source" in parts or "build" in parts:
        checkout.fetch(request.source, series.pin)
    if "build" in parts and origin != "wheel":
        site = site_for(target, series, from_archive=origin == "archive")
        chosen = profile.configuration(target, series.pin, site)
        recipe.fetch_third_parties(request.source, series.pin, chosen)
        compiled.prepare(target, site, chosen)
        runtime.without_torch(target, series)
        toolchain.compiler_variables(request.cache, target.python, target.toolchain)
        if origin == "archive" and target.profile == "release":
            runtime.extras(target, "release-tests")
    if "wheel" in parts and series.pin.wheels:
        runtime.fetch(target, series)
    if "verify" in parts:
        verify.fetch(request)
    if "tools" in parts:
        selftest.environment(request.cache)
        lintrunner.environment(request.cache)
        code.actionlint(request.cache)
        ghstack.prepare(request.cache)
    log.info(f"Fetched for line {series.line} into {request.cache.root}")
    return 0
