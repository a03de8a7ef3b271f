"""The CPU time of compiling for PROFILE=dev, against upstream's defaults for the same features.

A sample stands for the whole: C++ files drawn at random, with a fixed seed, from all that the
build compiles. Upstream's way is g++ at its Release flags with no precompiled header, and each
CPU kernel once for each of three instruction sets. Ours is charged its share of its batch
and of precompiling.
"""

import argparse
import json
import random
import re
import shlex
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from _built import built
from measure import measure, table

from torchpatch.build import batches, system, toolchain
from torchpatch.build.site import Site

INSTRUCTION_SETS = {
    "DEFAULT": "",
    "AVX2": "-mavx2 -mfma -mf16c",
    "AVX512": "-mavx512f -mavx512bw -mavx512vl -mavx512dq -mfma",
}


class Source(NamedTuple):
    path: str
    alone: str
    """The command that would compile just this file."""
    ours: str
    sharing: int
    """How many files `ours` compiles."""


def apart(entry: dict[str, str], site: Site) -> list[Source]:
    members = batches.apart(entry, site)
    return [Source(one["file"], one["command"], entry["command"], len(members)) for one in members]


def upstream_commands(command: str, gcc: str) -> list[str]:
    clang_only = r"-Xclang \S+|-Qunused-arguments|-f(?:clang|color|standalone)\S+|-W\S+"
    debug = r"-O0|-g0|-fno-omit-frame-pointer"
    flags = re.sub(rf" (?:{clang_only}|{debug})", "", command.partition(" ")[2])
    plain = f"{gcc} " + flags.replace("-fopenmp=libomp", "-fopenmp")
    if "CPU_CAPABILITY=DEFAULT" not in plain:
        return [f"{plain} -O2"]
    plain += " -DHAVE_AVX2_CPU_DEFINITION -DHAVE_AVX512_CPU_DEFINITION"
    return [
        re.sub("(?<=CPU_CAPABILITY.)DEFAULT", name, plain) + f" -O3 {options}"
        for name, options in INSTRUCTION_SETS.items()
    ]


def cpu_seconds(command: str, build: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        words = shlex.split(command)
        words[words.index("-o") + 1] = f"{folder}/output"
        return measure(words, build).cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100)
    count = parser.parse_args().files
    target, _, site = built()
    gcc = toolchain.compiler_variables(target.cache, target.python)["CXX"]
    with target.cache.locked(site.folder):
        entries = [
            entry
            for entry in json.loads((site.build / "compile_commands.json").read_text())
            if entry["output"].endswith((".cpp.o", ".cc.o", ".pch"))
            and (site.build / entry["output"]).exists()
        ]
        headers = [entry["command"] for entry in entries if entry["output"].endswith(".pch")]
        objects = [entry for entry in entries if entry["command"] not in headers]
        sources = sorted(one for entry in objects for one in apart(entry, site))
        sample = random.Random(0).sample(sources, count)
        usual = [command for one in sample for command in upstream_commands(one.alone, gcc)]
        commands = sorted({*headers, *usual, *(one.ours for one in sample)})
        with ThreadPoolExecutor(system.choose_jobs(target)) as pool:
            measured = pool.map(lambda command: cpu_seconds(command, site.build), commands)
            cost = dict(zip(commands, measured, strict=True))
    ours = sum(cost[one.ours] / one.sharing for one in sample)
    ours += sum(cost[command] for command in headers) * count / len(sources)
    theirs = sum(cost[command] for command in usual)
    table(
        ["files", "PROFILE=dev", "upstream's defaults", "less by"],
        [
            f"{count} of {len(sources)}",
            f"{ours:.0f} CPU-s",
            f"{theirs:.0f} CPU-s",
            f"{theirs / ours:.1f}×",
        ],
    )


if __name__ == "__main__":
    main()
