# Owner(s): ["module: functorch"]

import math
import os
import random

import torch
from torch.func import functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_functionalize import numbers
from torch.testing._internal.common_utils import run_tests, TestCase


PROGRAMS = int(os.environ.get("PYTORCH_FUNCTIONALIZE_PROGRAMS", "120"))
FIRST_SEED = int(os.environ.get("PYTORCH_FUNCTIONALIZE_SEED", "0"))
# Tracing costs many times as much as running.
TRACE_EVERY = int(os.environ.get("PYTORCH_FUNCTIONALIZE_TRACE_EVERY", "7"))
DTYPES = [torch.float32, torch.float64, torch.int32, torch.int64]


def storage_of(t):
    return t.untyped_storage()._cdata


def room(t):
    """The number of elements from t's first one to the end of its storage."""
    return t.untyped_storage().nbytes() // t.itemsize - t.storage_offset()


class Program:
    """A random program, run in eager mode line by line as it is drawn.

    It never reads uninitialized memory, nor writes to a tensor that overlaps itself.
    """

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        # Each input is a window of its own storage, or of the first one's.
        self.inputs, self.sizes = [], []
        for i in range(rng.randint(1, 3)):
            storage = 0 if rng.random() < 0.5 else i
            shape, strides, span = self.window(self.shape(1), rng.random() < 0.3)
            offset = rng.choice([0, 0, 1, 3])
            self.inputs.append((storage, shape, strides, offset))
            self.sizes.append(0)
            end = offset + span + rng.choice([0, 0, 0, 4])
            self.sizes[storage] = max(self.sizes[storage], end)
        self.arguments = [f"x{i}" for i in range(len(self.inputs))]
        self.tensors = dict(zip(self.arguments, self.make_inputs()))
        self.lines = []
        steps = [self.view, self.write, self.resize, self.set, self.convert]
        for _ in range(self.rng.randint(4, 14)):
            name = self.rng.choice(list(self.tensors))
            self.rng.choices(steps, [5, 5, 3, 3, 2])[0](name, self.tensors[name])

    def make_inputs(self):
        storages = [numbers(size) + 1000 * i for i, size in enumerate(self.sizes)]
        return [storages[i].as_strided(*place) for i, *place in self.inputs]

    def source(self):
        lines = [f"def f({', '.join(self.arguments)}):", *self.lines]
        return "\n    ".join([*lines, f"return [{', '.join(self.tensors)}]"])

    def compile(self):
        scope = {"torch": torch}
        exec(self.source(), scope)
        return scope["f"]

    def emit(self, line):
        self.lines.append(line)
        exec(line, {"torch": torch}, self.tensors)

    def define(self, expression):
        self.emit(f"t{len(self.lines)} = {expression}")

    def shape(self, smallest=0):
        sizes = [smallest, 1, 2, 2, 2, 3, 3, 3, 4, 5]
        return self.rng.choices(sizes, k=self.rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4]))

    def window(self, shape, has_gaps=True):
        """Strides in a random order and without overlap, and how far they reach."""
        strides, span = {}, 1
        for d in self.rng.sample(range(len(shape)), len(shape)):
            strides[d] = span + (has_gaps and self.rng.randint(0, 1))
            span += max(shape[d] - 1, 0) * strides[d]
        return shape, [strides[d] for d in range(len(shape))], span

    def view(self, name, t):
        rng = self.rng
        calls = [f"unsqueeze{rng.choice(['', '_'])}({rng.randint(0, t.dim())})"]
        calls += ["data", "detach()", "__getitem__(...)", "contiguous()", "reshape(-1)"]
        calls.append(f"expand({[2, *t.shape]})[1]")
        shape, strides, span = self.window(self.shape())
        if span <= room(t):
            calls.append(f"as_strided{rng.choice(['', '_'])}({shape}, {strides})")
        if t.dim():
            d, e = rng.randrange(t.dim()), rng.randrange(t.dim())
            start, step = rng.randint(0, t.size(d) // 2), rng.randint(1, 2)
            calls += [
                f"transpose({d}, {e})",
                f"transpose_({d}, {e})",
                f"squeeze({d})",
                f"permute({rng.sample(range(t.dim()), t.dim())})",
                *[f"__getitem__({(slice(None),) * d + (slice(start, None, step),)})"]
                * 2,
            ]
            if t.size(d):
                index = rng.randrange(t.size(d))
                calls += [f"select({d}, {index})", f"split(2, {d})[{index // 2}]"]
                size = rng.randint(1, t.size(d))
                calls.append(f"unfold({d}, {size}, {size + rng.randint(0, 1)})")
            if d != e:
                calls.append(f"diagonal({rng.randint(0, 1)}, {d}, {e})")
        if t.is_contiguous() and t.numel():
            rows = rng.choice([n for n in range(1, 6) if t.numel() % n == 0])
            calls.append(f"view({rows}, -1)")
            if rng.random() < 0.1:
                return self.define(f"torch.ops.aten._unsafe_view({name}, [-1, {rows}])")
        call = rng.choice(calls)
        in_place = call.partition("(")[0] in ("unsqueeze_", "transpose_", "as_strided_")
        (self.emit if in_place else self.define)(f"{name}.{call}")

    def write(self, name, t):
        rng = self.rng
        fresh = f"torch.arange({t.numel()}, dtype={t.dtype}).view({list(t.shape)})"
        calls = ["neg_()", f"add_({rng.randint(1, 9)})", f"fill_({rng.randint(1, 9)})"]
        calls += [f"copy_({fresh})", f"sub_({fresh})", f"masked_fill_({fresh} < 2, 7)"]
        other = rng.choice(list(self.tensors))
        if self.tensors[other].numel():
            calls.append(f"add_({other}.amax().to({t.dtype}))")
        if t.dim() == 2:
            calls.append("tril_()")
        self.emit(f"{name}.{rng.choice(calls)}")

    def resize(self, name, t):
        if room(t) < 0:
            return
        shape = list(t.shape) if self.rng.random() < 0.1 else self.shape()
        call, memory = f"{name}.resize_({shape})", name
        if len(shape) == 4 and self.rng.random() < 0.5:
            call = f"{name}.resize_({shape}, memory_format=torch.channels_last)"
            memory = f"{name}.permute(0, 2, 3, 1)"
        kept = room(t)
        self.emit(call)
        if math.prod(shape) > kept:
            self.emit(f"{memory}.view(-1)[{kept}:].fill_(-1)")

    def set(self, name, t):
        rng = self.rng
        other = rng.choice([n for n, u in self.tensors.items() if u.dtype == t.dtype])
        source = self.tensors[other]
        kind = rng.random()
        if kind < 0.1:
            return self.emit(f"{name}.set_()")
        if kind < 0.45 or not source.is_contiguous():
            return self.emit(f"{name}.set_({other})")
        shape, strides, span = self.window(self.shape())
        first, last = -source.storage_offset(), room(source) - span
        if first <= last:
            offset = rng.randint(first, last)
            self.emit(f"{name}.set_({other}, {offset}, {shape}, {strides})")

    def convert(self, name, t):
        formats = ["contiguous_format"] + ["preserve_format"] * 2
        formats += ["channels_last"] * (t.dim() == 4)
        options = f"copy=True, memory_format=torch.{self.rng.choice(formats)}"
        self.define(
            self.rng.choice(
                [f"{name}.to({self.rng.choice(DTYPES)}, {options})"] * 4
                + [f"torch.ops.aten.lift_fresh_copy({name})"]
                + [f"torch.ops.aten.lift({name}).to({t.dtype}, {options})"]
            )
        )


def describe(tensors, with_memory):
    """Values, and if asked for, strides and which tensors overlap where."""
    firsts, described = {}, []
    for i, t in enumerate(tensors):
        described.append([t.dtype, t.shape, t.tolist()])
        if with_memory and t.numel():
            j, first = firsts.setdefault(storage_of(t), (i, t.storage_offset()))
            strides = [step for n, step in zip(t.shape, t.stride()) if n > 1]
            described[-1] += [strides, j, t.storage_offset() - first]
    return described


def observe(f, inputs, keeps_views, is_graph):
    storages = [t.untyped_storage() for t in inputs]
    outputs = f(*inputs)
    return {
        "outputs": describe(outputs, keeps_views),
        # A graph returns values, which need not alias its inputs.
        "inputs": describe(inputs + ([] if is_graph else outputs), keeps_views),
        "old storages": [torch.empty(0).set_(s).tolist() for s in storages],
    }


class TestFunctionalizeDifferential(TestCase):
    def compare(self, seed):
        keeps_views = seed % 4 != 3
        program = Program(seed)
        f = program.compile()
        remove = "mutations" if keeps_views else "mutations_and_views"
        candidates = {"run": functionalize(f, remove=remove)}
        try:
            if seed % TRACE_EVERY == 0:
                graph = make_fx(candidates["run"])(*program.make_inputs())
                self.assertMutatesOnlyAtTheEnd(graph.graph, keeps_views)
                candidates["traced"] = graph
            for name, fn in candidates.items():
                expected, actual = (
                    observe(each, program.make_inputs(), keeps_views, name == "traced")
                    for each in (f, fn)
                )
                for key, value in expected.items():
                    self.assertTrue(
                        actual[key] == value,
                        f"{name}, {key}:\n{actual[key]}, but eager gives\n{value}",
                    )
        except Exception as e:
            raise AssertionError(
                f"seed {seed}, {remove}, inputs {program.inputs} of storages {program.sizes}\n{program.source()}"
            ) from e

    def assertMutatesOnlyAtTheEnd(self, graph, keeps_views):
        """Views that are to be removed may only lead from an input to a write."""
        inputs, writing = set(graph.find_nodes(op="placeholder")), False
        for node in graph.nodes:
            if not isinstance(node.target, torch._ops.OpOverload):
                continue
            if node.target._schema.is_mutable:
                self.assertIn(node.args[0], inputs)
                inputs.add(node)
                writing = True
            elif node.target.is_view and node.args[0] in inputs:
                inputs.add(node)
            else:
                self.assertFalse(node.target.is_view and not keeps_views, node)
                self.assertTrue(node.target.is_view or not writing, node)

    def test_random_programs(self):
        for seed in range(FIRST_SEED, FIRST_SEED + PROGRAMS):
            self.compare(seed)


if __name__ == "__main__":
    run_tests()
