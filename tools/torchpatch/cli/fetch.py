"""torchpatch fetch"""

import argparse

from torchpatch import log
from torchpatch.build import compiled, runtime
from torchpatch.build.site import site_for
from torchpatch.cli import options
from torchpatch.series.load import Series, load_series
from torchpatch.settings import Settings
from torchpatch.source import base, checkout, debian, official, remote
from torchpatch.upstream import ghstack
from torchpatch.verify import acceptance, selftest
from torchpatch.verify.lint import lintrunner

PARTS = ("source", "build", "wheel", "tools")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.variable(parser, "ONLY", f"fetch for some steps alone: {', '.join(PARTS)}")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    parts = options.parts(arguments.only, PARTS) or PARTS
    series = load_series(settings)
    origin = base.choose_origin(settings, series.pin)
    if "source" in parts or "build" in parts:
        _fetch_source(settings, series, origin)
    if "build" in parts and origin != "wheel":
        compiled.prepare(settings, site_for(settings, series, from_archive=origin == "archive"))
        compiled.runtime_python(settings, series)
        if origin == "archive" and settings.profile == "release":
            acceptance.release_extras(settings)
    if "wheel" in parts and series.pin.wheels:
        runtime.fetch(settings, series)
    if "tools" in parts:
        selftest.environment(settings)
        lintrunner.environment(settings)
        ghstack.prepare(settings)
    log.info(f"Fetched for line {series.line} into {settings.cache}")
    return 0


def _fetch_source(settings: Settings, series: Series, origin: base.Origin) -> None:
    pin = series.pin
    if origin == "wheel":
        official.obtain(settings, pin)
    elif origin == "archive" and pin.archive:
        for part in (pin.archive.source, *pin.archive.third_party):
            debian.obtain(settings, pin.archive, part)
    elif checkout.locate(settings, series) == checkout.managed_path(settings, series):
        with remote.cached_clone(settings, base.clone_url(settings, pin), pin):
            pass
