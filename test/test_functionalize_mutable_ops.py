# Owner(s): ["module: functorch"]

import unittest

import torch
import torch.distributed as dist
from torch.func import functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_functionalize import (
    both_removals,
    FunctionalizeTestCase,
    numbers,
)
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    run_tests,
)
from torch.testing._internal.two_tensor import TwoTensor


def bump(x, y):
    x.add_(10)
    return x + y


def negate_(xs):
    for x in xs:
        x.neg_()
    return xs


def maybe(x, ys):
    negate_([t for t in [x, *ys] if t is not None])


KERNELS = {
    "bump(Tensor(a!) x, Tensor y) -> Tensor": bump,
    "negate_(Tensor(a!)[] xs) -> Tensor(a!)[]": negate_,
    "maybe(Tensor(a!)? x, Tensor(b!)?[] ys) -> ()": maybe,
    "twice(Tensor x, *, Tensor(a!) out) -> Tensor(a!)": lambda x, out: torch.mul(
        x, 2, out=out
    ),
    "head(Tensor(a) x) -> Tensor(a)": lambda x: x[0],
}
ops = torch.ops.mutable_ops


class TestFunctionalizeMutableOps(FunctionalizeTestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.scope = torch.library._scoped_library("mutable_ops", "FRAGMENT")
        lib = cls.scope.__enter__()
        for schema, kernel in KERNELS.items():
            lib.impl(lib.define(schema), kernel, "CompositeExplicitAutograd")

    @classmethod
    def tearDownClass(cls):
        cls.scope.__exit__(None, None, None)
        super().tearDownClass()

    @both_removals
    def test_view_and_fresh_result(self, remove):
        def f(x):
            old = x + 0
            return old, ops.bump(x[:, 1], old[:, 2]).add_(x[0, 0]), x

        self.check(f, remove=remove)

    @both_removals
    def test_returned_argument(self, remove):
        def f(x):
            y = x + 1
            (row,) = ops.negate_([y[1]])
            out = torch.empty(0)
            self.assertIs(ops.twice(row.add_(1), out=out), out)
            return y, out.add_(1)

        self.check(f, remove=remove)

    @both_removals
    def test_optionals(self, remove):
        self.check(lambda x: ops.maybe(None, [None, x[1]]), remove=remove)
        self.check(lambda x: ops.maybe(x, []), remove=remove)

    @both_removals
    def test_arguments_that_alias(self, remove):
        def f(x):
            y = x + 1
            ops.negate_([y, y[1], y.t()[2], x, x])
            return y, ops.bump(y[0], y.view(-1)[:6]), ops.bump(x, x)

        self.check(f, remove=remove)

    def test_resizing_an_argument_that_aliases_another_is_refused(self):
        def f(x, stop):
            y = x + 1
            return y, ops.twice(y[0], out=y[1, :stop])

        self.check(lambda x: f(x, 6))
        with self.assertRaisesRegex(RuntimeError, "resizing an argument"):
            functionalize(f)(numbers(4, 6), 0)

    def test_subclass_arguments_that_alias_are_refused(self):
        def f(x, other):
            y = x + 1
            return ops.bump(y, other(y))

        x = TwoTensor(numbers(3), -numbers(3))
        self.assertEqual(functionalize(f)(x, torch.clone).b, 12 - 2 * numbers(3))
        with self.assertRaisesRegex(RuntimeError, "shares its storage"):
            functionalize(f)(x, lambda y: y[:])

    def test_graph_writes_to_a_clone(self):
        f = functionalize(lambda x: ops.maybe(x, []))
        graph = make_fx(f, tracing_mode="symbolic")(numbers(3)).graph
        (call,) = graph.find_nodes(op="call_function", target=ops.maybe.default)
        self.assertIs(call.args[0].target, torch.ops.aten.clone.default)

    def test_captured_argument(self):
        captured = numbers(3)
        functionalize(lambda x: ops.negate_([captured]))(numbers(3))
        self.assertEqual(captured, -numbers(3))
        with self.assertRaisesRegex(RuntimeError, "mutating a non-functional tensor"):
            functionalize(lambda x: ops.bump(captured, x))(numbers(3))

    def test_view_operator_is_refused(self):
        with self.assertRaisesRegex(RuntimeError, "alias annotations"):
            functionalize(ops.head)(numbers(3))

    def test_compile_is_unchanged(self):
        graphs = []

        def record(gm, _):
            graphs.append(gm.code)
            return gm

        from torch._functorch.aot_autograd import aot_function

        aot_function(lambda x: ops.bump(x.clone(), x), record)(numbers(3))
        self.assertIn("auto_functionalized", graphs[0])
        with self.assertRaisesRegex(RuntimeError, "alias annotations"):
            aot_function(lambda x: ops.twice(x, out=x.clone()), record)(numbers(3))

    @unittest.skipIf(not dist.is_available(), "needs torch.distributed")
    @both_removals
    def test_collective_is_waited_for_before_it_is_read(self, remove):
        class Later(dist._Work):
            def __init__(self, tensor):
                super().__init__()
                self.tensor = tensor

            def wait(self, timeout=None):
                self.tensor.mul_(2)
                return True

        class Group(dist.ProcessGroup):
            def allreduce(self, tensors, opts):
                works.append(Later(tensors[0]))
                return works[-1]

        def f(x):
            collectives = torch.ops._c10d_functional
            collectives.wait_tensor(collectives.all_reduce_(x[1], "sum", "later"))
            return x + 1

        works, group = [], Group(0, 1)
        torch._C._distributed_c10d._register_process_group("later", group)
        self.addCleanup(torch._C._distributed_c10d._unregister_process_group, "later")
        expected = numbers(4, 6)
        expected[1] *= 2
        self.assertEqual(functionalize(f, remove=remove)(numbers(4, 6)), expected + 1)


instantiate_parametrized_tests(TestFunctionalizeMutableOps)


if __name__ == "__main__":
    run_tests()
