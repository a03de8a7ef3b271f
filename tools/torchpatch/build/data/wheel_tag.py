"""Prints the tag of a wheel with these binaries, for this interpreter, by auditwheel's rules.

Runs in the build's environment:  python wheel_tag.py BINARY...
`auditwheel show` would unpack the whole wheel and read every symbol, at each edit.
"""

# mypy: disable-error-code="import-not-found"

import sys
from pathlib import Path

from auditwheel.architecture import Architecture
from auditwheel.elfutils import elf_find_versioned_symbols, elf_read_dt_needed
from auditwheel.libc import Libc
from auditwheel.policy import WheelPolicies
from elftools.elf.elffile import ELFFile
from packaging import tags

OLDEST = "manylinux_2_28"
"""The toolchain's own libraries are this old, so no older system is promised."""


def platform_tag(binaries: list[Path]) -> str:
    own = {path.name for path in binaries}
    needed: set[str] = set()
    versions: dict[str, set[str]] = {}
    for path in binaries:
        needed |= {name for name in elf_read_dt_needed(path) if not name.startswith("ld")} - own
        with path.open("rb") as file:
            for library, version in elf_find_versioned_symbols(ELFFile(file)):
                if library not in own:
                    versions.setdefault(library, set()).add(version)
    policies = WheelPolicies(libc=Libc.GLIBC, arch=Architecture.detect())
    oldest = policies.get_policy_by_name(f"{OLDEST}_{policies.architecture.value}")
    policy = min(policies.versioned_symbols_policy(versions), oldest)
    # pip must take the wheel at least here, where a newer compiler may stand on an older system.
    suits = needed <= policy.whitelist and policy.name in tags.platform_tags()
    return str(policy.name if suits else policies.linux.name)


if __name__ == "__main__":
    python = next(iter(tags.cpython_tags()))
    print(f"{python.interpreter}-{python.abi}-{platform_tag(list(map(Path, sys.argv[1:])))}")
