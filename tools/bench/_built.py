"""The finished build that several benchmarks start from."""

from measure import ROOT, TORCHPATCH, measure

from torchpatch import files
from torchpatch.build import compiled
from torchpatch.build.site import Site
from torchpatch.build.target import Target
from torchpatch.cli.build import target_of
from torchpatch.cli.request import Request
from torchpatch.project import Project
from torchpatch.tree.apply import Applied, apply


def built() -> tuple[Target, Applied, Site]:
    measure([TORCHPATCH, "build"], ROOT)
    request = Request(Project(ROOT, ROOT), {}, [])
    target, applied = target_of(request), apply(request.selection, request.source)
    return target, applied, compiled.site_of(target, applied)


def forget_compile(site: Site) -> None:
    """Have the next build run ninja, after a change to the mirror that the tool did not make."""
    record = site.folder / "built.json"
    files.write_json(record, files.read_json(record) | {"native": None})
