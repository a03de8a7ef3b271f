"""Count the instructions that the __torch_function__ patches add to ordinary calls.

    python tools/bench/torch_function.py --stock STOCK_PYTHON --tree pytorch/2.6.0

The argument parser, indexing and torch.ops sources are compiled twice with optimisation, as
extensions of the official wheel: from the tree's base commit and from its working files. One
callgrind run counts a call through each, and the difference is divided by the whole call on the
official wheel. No PyTorch build is needed, only valgrind.
"""

# Needs: stock tree

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

REPEATS = 2000
PARSER_HEADER = "torch/csrc/utils/python_arg_parser.h"
HEADERS = [PARSER_HEADER, "torch/csrc/utils/python_overriders.h"]
SOURCES = [
    "torch/csrc/utils/python_arg_parser.cpp",
    "torch/csrc/jit/python/pybind_utils.cpp",
    "torch/csrc/autograd/python_variable_indexing.cpp",
]


class Call(NamedTuple):
    whole: str
    """The call as a user writes it."""
    part: str
    """The part of it that the patches change, through the extension `m`."""


MIX = [
    Call("x.add(x)", "m.add(x)"),
    Call("x.view(3, 2)", "m.view(3, 2)"),
    Call("x.sum(1)", "m.sum(1)"),
    Call("x.to(torch.float64)", "m.to(torch.float64)"),
    Call("torch.zeros((2, 3), dtype=torch.int8)", "m.zeros((2, 3), dtype=torch.int8)"),
    Call("torch.cat([x, x, x], 1)", "m.cat([x, x, x], 1)"),
    Call("x.size(0)", "m.size(0)"),
    Call("x[1]", "m.getitem(x, 1)"),
    Call("x[:, 1:]", "m.getitem(x, (slice(None), slice(1, None)))"),
    Call("x[[0, 1]]", "m.getitem(x, [0, 1])"),
]
# Kept out of the total, which it would flatter: the patches make it cheaper.
OPERATOR_CALL = Call("torch.ops.aten.view.default(x, [3, 2])", "m.operator(x, [3, 2])")
CALLS = [*MIX, OPERATOR_CALL]

# The overloads of these bindings in 2.6.0, in order.
OPTIONS = (
    "ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
    "bool? pin_memory=False, bool? requires_grad=False"
)
COPY = "bool non_blocking=False, bool copy=False, *, MemoryFormat? memory_format=None"
REDUCE = "bool keepdim=False, *, ScalarType? dtype=None"
SIGNATURES = {
    "add": ["add(Scalar alpha, Tensor other)|deprecated", "add(Tensor other, *, Scalar alpha=1)"],
    "view": ["view(ScalarType dtype)", "view(SymIntArrayRef size)"],
    "sum": [
        "sum(*, ScalarType? dtype=None)",
        f"sum(IntArrayRef[1]? dim, {REDUCE})",
        f"sum(DimnameList[1] dim, {REDUCE})",
    ],
    "to": [
        f"to(Device device=None, ScalarType dtype=None, {COPY})",
        f"to(ScalarType dtype, {COPY})",
        f"to(Tensor tensor, {COPY})",
    ],
    "zeros": [
        f"zeros(IntArrayRef size, *, DimnameList? names, {OPTIONS})",
        f"zeros(SymIntArrayRef size, *, Tensor out=None, {OPTIONS})",
    ],
    "cat": [
        "cat(TensorList tensors, int64_t dim=0, *, Tensor out=None)",
        "cat(TensorList tensors, Dimname dim, *, Tensor out=None)",
    ],
    "size": ["size(int64_t? dim=None)", "size(Dimname dim)"],
}

EXTENSION = """
#include <callgrind.h>

// Parses as a generated binding does, and unpacks what the patches unpack differently.
#define BINDING(NAME, ...)                                                          \\
  static PyObject* bind_##NAME(PyObject*, PyObject* args, PyObject* kwargs) {       \\
    static torch::PythonArgParser parser(std::vector<std::string>{__VA_ARGS__});    \\
    torch::ParsedArgs<8> parsed;                                                    \\
    auto r = parser.PARSE(nullptr, args, kwargs, parsed);                           \\
    TORCH_CHECK(!r.has_torch_function());                                           \\
    const auto first = r.signature.params[0].type_;                                 \\
    if (first == torch::ParameterType::INT_LIST) r.intlist(0);                      \\
    if (first == torch::ParameterType::SYM_INT_LIST) r.symintlist(0);               \\
    Py_RETURN_NONE;                                                                 \\
  }
#define METHOD(NAME) {#NAME, (PyCFunction)bind_##NAME, METH_VARARGS | METH_KEYWORDS},

%(bindings)s

static PyMethodDef methods[] = {%(methods)s {}};

PYBIND11_MODULE(%(name)s, m) {
  PyModule_AddFunctions(m.ptr(), methods);
  m.def("getitem", [](py::handle self, py::handle index) {
    return py::reinterpret_steal<py::object>(
        torch::autograd::THPVariable_getitem(self.ptr(), index.ptr()));
  });
  m.def("operator", [](const py::args& args, const py::kwargs& kwargs) {
    TORCH_CHECK(!torch::jit::_maybe_handle_torch_function("aten", "view", "", true, args, kwargs));
  });
  m.def("instrument", [] { CALLGRIND_START_INSTRUMENTATION; });
  m.def("zero", [] { CALLGRIND_ZERO_STATS; });
  m.def("dump", [](const char* label) { CALLGRIND_DUMP_STATS_AT(label); });
}
"""

DRIVER = """
import gc, sys, torch, stock, patched
x = torch.ones(2, 3)
gc.disable()
stock.instrument()
for job in sys.argv[2:]:
    module, statement = job.split(":", 1)
    scope = {"torch": torch, "x": x, "m": sys.modules.get(module)}
    exec(f"def run(n):\\n for _ in range(n): {statement}", scope)
    scope["run"](100)
    stock.zero()
    scope["run"](int(sys.argv[1]))
    stock.dump(job)
"""

DESCRIBE = """
import sysconfig, torch
print(torch.__path__[0], sysconfig.get_path("include"), sep="\\n")
print(int(torch._C._GLIBCXX_USE_CXX11_ABI), torch.__version__, sep="\\n")
"""


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_sources(tree: Path, commit: str | None) -> dict[str, str]:
    """The files that the patches change, at a commit or else as they are on disk."""
    paths = HEADERS + SOURCES
    if commit is None:
        return {path: (tree / path).read_text() for path in paths}
    present = output("git", "-C", tree, "ls-tree", "--name-only", commit, "--", *paths).split()
    return {path: output("git", "-C", tree, "show", f"{commit}:{path}") for path in present}


def build_extension(name: str, sources: dict[str, str], flags: list[str], work: Path) -> None:
    overlay = work / f"{name}-sources"
    for path, text in sources.items():
        (overlay / path).parent.mkdir(parents=True, exist_ok=True)
        (overlay / path).write_text(text)
    bindings = [
        "BINDING({}, {})".format(func, ", ".join(f'"{each}"' for each in overloads))
        for func, overloads in SIGNATURES.items()
    ]
    methods = " ".join(f"METHOD({func})" for func in SIGNATURES)
    unit = work / f"{name}.cpp"
    unit.write_text(
        "".join(f"#include <{path}>\n" for path in SOURCES)
        + EXTENSION % {"name": name, "bindings": "\n".join(bindings), "methods": methods}
    )
    parse = "parse_overridable" if "parse_overridable" in sources[PARSER_HEADER] else "parse"
    print(f"compiling the {name} parser", file=sys.stderr)
    compiler = os.environ.get("CXX", "c++")
    output(compiler, f"-I{overlay}", f"-DPARSE={parse}", unit, "-o", work / f"{name}.so", *flags)


def compiler_flags(python: str) -> list[str]:
    package, python_include, abi, version = output(python, "-c", DESCRIBE).splitlines()
    if not version.startswith("2.6.0"):
        sys.exit(f"error: --stock has torch {version}; give an interpreter with the 2.6.0 wheel")
    return [
        *("-std=c++17", "-O2", "-DNDEBUG", "-w", "-shared", "-fPIC"),
        f"-D_GLIBCXX_USE_CXX11_ABI={abi}",
        f"-I{python_include}",
        f"-I{package}/include",
        f"-I{package}/include/torch/csrc/api/include",
        f"-I{package}/utils/benchmark/utils/valgrind_wrapper",
        f"-L{package}/lib",
        *("-ltorch_python", "-ltorch_cpu", "-lc10"),
    ]


def count_instructions(python: str, jobs: list[str], work: Path) -> dict[str, float]:
    """Instructions per run of each `module:statement`."""
    print("counting instructions", file=sys.stderr)
    callgrind = ["valgrind", "-q", "--tool=callgrind", "--instr-atstart=no"]
    subprocess.run(
        [*callgrind, "--callgrind-out-file=counts", python, "-c", DRIVER, str(REPEATS), *jobs],
        check=True,
        cwd=work,
        env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"},
    )
    counts = {}
    for dump in work.glob("counts.*"):
        found = re.search(r"Client Request: (.*)\n(?s:.*?)\nsummary: (\d+)", dump.read_text())
        if found:
            counts[found[1]] = int(found[2]) / REPEATS
    return counts


def print_table(counts: dict[str, float]) -> None:
    rows = [
        (
            f"`{call.whole}`",
            counts[f"wheel:{call.whole}"] - counts["wheel:pass"],
            counts[f"patched:{call.part}"] - counts[f"stock:{call.part}"],
        )
        for call in CALLS
    ]
    mix = rows[: len(MIX)]
    total = ("**all of the above**", sum(row[1] for row in mix), sum(row[2] for row in mix))
    rows.insert(len(MIX), total)
    print("| call | instructions, official wheel | added | ratio |\n|---|--:|--:|--:|")
    for label, whole, added in rows:
        print(f"| {label} | {whole:,.0f} | {added:+,.0f} | {1 + added / whole:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stock", required=True, help="a Python with the official 2.6.0 wheel")
    parser.add_argument("--tree", required=True, type=Path, help="the patched 2.6.0 checkout")
    parser.add_argument("--base", help="the unpatched commit (default: the tree's first commit)")
    args = parser.parse_args()
    if not shutil.which("valgrind"):
        sys.exit("error: valgrind is not on PATH. Without root, conda-forge has it.")
    if not all((args.tree / path).exists() for path in HEADERS + SOURCES):
        sys.exit(f"error: {args.tree} is not PyTorch's C++ source with the series applied")
    python = os.path.abspath(shutil.which(args.stock) or args.stock)
    base = args.base or output("git", "-C", args.tree, "rev-list", "--max-parents=0", "HEAD")
    flags = compiler_flags(python)
    jobs = ["wheel:pass"]
    for call in CALLS:
        jobs += [f"wheel:{call.whole}", f"stock:{call.part}", f"patched:{call.part}"]
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        build_extension("stock", read_sources(args.tree, base.split()[0]), flags, work)
        build_extension("patched", read_sources(args.tree, None), flags, work)
        print_table(count_instructions(python, jobs, work))


if __name__ == "__main__":
    main()
