# Owner(s): ["module: aotdispatch"]

import os
import random
import re

import torch
from torch._dynamo.test_case import run_tests
from torch.testing._internal.common_aliasing import AliasingTestCase, observe
from torch.testing._internal.subclasses import WrapperSubclass


PROGRAMS = int(os.environ.get("PYTORCH_ALIASING_PROGRAMS", "24"))
FIRST_SEED = int(os.environ.get("PYTORCH_ALIASING_SEED", "0"))
BACKEND = os.environ.get("PYTORCH_ALIASING_BACKEND", "aot_eager")
CALLS = 4
# What tracing does not support, and raises for.
REFUSALS = re.compile("on a view chain of length|out of bounds for")
DENSE = [((6,), (1,)), ((6,), (1,)), ((2, 3), (3, 1)), ((3, 3), (1, 3))]
LAYOUTS = [*DENSE, ((4,), (2,)), ((2, 2), (6, 1))]


def span(shape, strides):
    return 1 + sum((n - 1) * step for n, step in zip(shape, strides))


class Program:
    """A random program, run in eager mode as it is drawn, and calls of it.

    The calls' arguments have the same shapes and strides, so that one graph serves
    them, but lie at different places in one buffer or in buffers of their own.
    """

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.kind = rng.choice(["plain"] * 4 + ["detached", "wrapped", "grad", "grad"])
        self.dynamic = rng.random() < 0.1 and self.kind != "wrapped"
        # Tracing fails on a write to a wrapper that has gaps.
        layouts = DENSE if self.kind == "wrapped" else LAYOUTS
        self.layouts = rng.choices(layouts, k=rng.randint(2, 3))
        self.calls = [self.draw_call() for _ in range(CALLS)]
        self.arguments = [f"x{i}" for i in range(len(self.layouts))]
        x = torch.ones(24, dtype=torch.float64)
        self.tensors = dict(zip(self.arguments, self.make_args(self.calls[0])(x)))
        self.lines = []
        steps = [self.view, self.read, self.write, self.reshape]
        weights = [4, 2, 5, 1 if self.kind != "wrapped" else 0]
        if self.kind in ("plain", "detached"):
            steps, weights = [*steps, self.strided, self.replace], [*weights, 1, 0.5]
        for _ in range(rng.randint(3, 8)):
            name = rng.choice(list(self.tensors))
            rng.choices(steps, weights)[0](name, self.tensors[name])

    def draw_call(self):
        sharing = self.rng.choice([0, 0.7, 1])
        form = {"detached": "{}.detach()", "wrapped": "WrapperSubclass({})"}
        args = []
        for shape, strides in self.layouts:
            buffer, offset = "x.clone()", self.rng.choice([0, 0, 3])
            if self.rng.random() < sharing:
                buffer, offset = "x", self.rng.randint(0, 12)
            view = f".as_strided({shape}, {strides}, {offset})"
            args.append(form.get(self.kind, "{}").format(buffer + view))
        return f"lambda x: [{', '.join(args)}]"

    def make_args(self, call):
        return eval(call, {"WrapperSubclass": WrapperSubclass})

    def source(self):
        results = [name for name in self.tensors if name not in self.arguments]
        results += [f"{name} + 1" for name in self.arguments]
        if self.kind == "wrapped":
            # A returned view of a wrapper is rebuilt from its outer strides alone.
            results = [f"{name} + 1" for name in self.tensors]
        lines = [f"def f({', '.join(self.arguments)}):", *self.lines]
        return "\n    ".join([*lines, f"return [{', '.join(results)}]"])

    def emit(self, line):
        self.lines.append(line)
        exec(line, {}, self.tensors)

    def define(self, expression):
        self.emit(f"t{len(self.lines)} = {expression}")

    def view(self, name, t):
        calls = [".unsqueeze(0)"]
        if self.kind in ("plain", "detached"):
            calls += [".data", ".detach()"]
        if t.dim():
            d = self.rng.randrange(t.dim())
            calls += [f".transpose(0, {d})", f".select({d}, -1)", "[::2]"]
            if t.size(d) > 1:
                size = self.rng.randint(1, 2)
                calls += [f".narrow({d}, 1, {t.size(d) - 1})"]
                calls += [f".unfold({d}, {size}, {size + self.rng.randint(0, 1)})"] * 2
        self.define(name + self.rng.choice(calls))

    def read(self, name, t):
        self.define(f"{name} * 2")

    def write(self, name, t):
        other = self.rng.choice(list(self.tensors))
        calls = ["neg_()", "mul_(3)", "add_(5)", f"add_({other}.sum())"]
        if t.dim() == 2 and self.kind != "wrapped":
            calls.append("tril_()")
        self.emit(f"{name}.{self.rng.choice(calls)}")

    def reshape(self, name, t):
        if name not in self.arguments and t.dim():
            self.emit(name + self.rng.choice([".unsqueeze_(0)", ".transpose_(0, -1)"]))

    def strided(self, name, t):
        shape, strides = self.rng.choice(LAYOUTS)
        offset = self.rng.choice([None, 0, 1, 4])
        room = t.untyped_storage().nbytes() // t.itemsize
        start = t.storage_offset() if offset is None else offset
        if start + span(shape, strides) <= room:
            self.define(f"{name}.as_strided({shape}, {strides}, {offset})")

    def replace(self, name, t):
        others = [n for n, u in self.tensors.items() if u.shape == t.shape]
        if name in self.arguments:
            suffix = self.rng.choice(["", " + 1"])
            self.emit(f"{name}.data = {self.rng.choice(others)}{suffix}")


class TestAliasingDifferential(AliasingTestCase):
    def compare(self, seed):
        """Whether the program was compared, rather than refused."""
        program, scope = Program(seed), {}
        exec(program.source(), scope)
        grad = program.kind == "grad"
        calls = []
        for call in map(program.make_args, program.calls):
            try:
                observe(scope["f"], call, grad)
                calls.append(call)
            except RuntimeError as e:
                self.assertIn("out of bounds", str(e))
        options = {"backend": BACKEND, "dynamic": program.dynamic, "fullgraph": False}
        try:
            self.check(
                scope["f"], *calls, uncompiled=None, requires_grad=grad, **options
            )
        except Exception as e:
            if REFUSALS.search(str(e)):
                return False
            lines = [f"seed {seed}, {program.kind}, {options}", *program.calls]
            raise AssertionError("\n".join([*lines, program.source()])) from e
        return True

    def test_random_programs(self):
        seeds = range(FIRST_SEED, FIRST_SEED + PROGRAMS)
        self.assertGreaterEqual(sum(map(self.compare, seeds)), PROGRAMS * 3 // 4)


if __name__ == "__main__":
    run_tests()
