"""Prints requirements/toolchain.lock: each package's group, its path in conda-forge, and its hash.

Run it in an environment that has requirements/conda.txt, such as the cache's own:

    CACHE/environments/conda/bin/python scripts/pin_toolchain.py > LOCK

A change to the group `compilers` gives every user a cold build.
"""

import asyncio

import rattler
from rattler.package import BuildString

# GCC 11 is the oldest that the newest line accepts, and clang takes its C++ headers.
COMPILERS = [
    "ccache ==4.14",
    "clang-19 ==19.1.7",
    "gxx_impl_linux-64 ==11.4.0",
    "libuv ==1.52.1",
    "llvm-openmp ==19.1.7",
    "mold ==2.40.4",
    "openblas ==0.3.29 openmp_*",
    "sysroot_linux-64 ==2.28",
]
# Only files of these are used, or a static program, so they come without their dependencies.
ALONE = {
    "oldest-libstdcxx": "libstdcxx-ng ==8.5.0",
    "actionlint": "actionlint ==1.7.12",
    **{f"python3.{minor}": f"python 3.{minor}.* *_cpython" for minor in range(9, 13)},
    **{f"python3.{minor}": f"python 3.{minor}.* *_cp3{minor}" for minor in range(13, 16)},
}
OLDEST_HOST = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
PLACES = ["linux-64", "noarch"]


async def main() -> None:
    host = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), BuildString("0")
        )
        for name, version in OLDEST_HOST.items()
    ]
    solved = await rattler.solve(
        ["conda-forge"], COMPILERS, platforms=PLACES, virtual_packages=host
    )
    chosen = [("compilers", record) for record in sorted(solved, key=lambda one: one.file_name)]
    for group, wanted in ALONE.items():
        found = await rattler.Gateway().query(["conda-forge"], PLACES, [wanted], recursive=False)
        records = (record for records in found for record in records)
        chosen.append((group, max(records, key=lambda one: (one.version, one.build_number))))
    for group, record in chosen:
        print(group, f"{record.subdir}/{record.file_name}", record.sha256.hex())


if __name__ == "__main__":
    asyncio.run(main())
