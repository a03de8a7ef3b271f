"""download all that the other commands need into the cache"""

from torchpatch import log
from torchpatch.build import compiled
from torchpatch.build.site import site_for
from torchpatch.cli import options, verify
from torchpatch.cli.request import Request
from torchpatch.lint import code, lintrunner
from torchpatch.series.load import Series
from torchpatch.settings import Settings
from torchpatch.source import base, checkout, debian, official, remote
from torchpatch.testing import runtime, selftest
from torchpatch.upstream import ghstack

PARTS = ("source", "build", "wheel", "tools")


ONLY = options.some_of("ONLY", "fetch for some steps alone", PARTS)
OPTIONS = (ONLY,)


def run(request: Request) -> int:
    settings = request.settings
    parts = request[ONLY] or PARTS
    series = settings.selection.load()
    origin = base.choose_origin(settings.source, series.pin)
    if "source" in parts or "build" in parts:
        _fetch_source(settings, series, origin)
    if "build" in parts and origin != "wheel":
        compiled.prepare(
            settings.target, site_for(settings.target, series, from_archive=origin == "archive")
        )
        runtime.without_torch(settings.target, series)
        if origin == "archive" and settings.profile == "release":
            runtime.extras(settings.target, "release-tests")
    if "wheel" in parts and series.pin.wheels:
        runtime.fetch(settings.target, series)
        verify.sources_of(request).fetch()
    if "tools" in parts:
        selftest.environment(settings.cache)
        lintrunner.environment(settings.cache)
        code.actionlint(settings.cache)
        ghstack.prepare(request.cache)
    log.info(f"Fetched for line {series.line} into {settings.cache.root}")
    return 0


def _fetch_source(settings: Settings, series: Series, origin: base.Origin) -> None:
    pin = series.pin
    if origin == "wheel":
        official.obtain(settings.cache, pin, settings.python)
    elif origin == "archive" and pin.archive:
        for part in (pin.archive.source, *pin.archive.third_party):
            debian.obtain(settings.cache, part, None)
    elif checkout.locate(settings.source) == settings.source.managed:
        remote.clone(settings.cache, base.upstream(settings.source, pin))
