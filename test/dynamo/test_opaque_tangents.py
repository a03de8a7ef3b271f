# Owner(s): ["module: dynamo"]

import unittest

import torch
from torch._dynamo import compiled_autograd
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.utils import counters
from torch.testing._internal.opaque_tensor import (
    assert_same,
    count_compiles,
    empty_caches,
    Unit,
    unit_tensor,
    UnitTensor,
    with_rule,
)


aten = torch.ops.aten


class Relay(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return UnitTensor(grad.elem * 2, grad.unit)


# A product is scaled by the offset of its first operand.
Shifting = with_rule(aten.mul, lambda t, unit, *_: (t * (1 + unit.offset), unit))


def compile(fn):
    return torch.compile(fn, backend="aot_eager", fullgraph=True)


def leaf(*args, **options):
    return unit_tensor(*args, requires_grad=True, **options)


def check(fn, compiled, inputs, tangents):
    assert_same(
        *[torch.autograd.grad(f(*inputs), inputs, tangents) for f in (compiled, fn)]
    )


class TestOpaqueTangents(TestCase):
    def test_gradient_takes_the_opaque_of_the_tangent(self):
        def fn(x):
            return x.abs().sin()

        compiled = compile(fn)
        for factor in (None, 2, 2, 3):
            x = leaf()
            check(fn, compiled, [x], unit_tensor(Unit(factor) if factor else x.unit))

    def test_each_gradient_follows_its_own_tangent(self):
        def fn(x, y):
            return x.sin(), y.cos()

        x = leaf()
        check(fn, compile(fn), [x, leaf(x.unit)], [unit_tensor(), unit_tensor()])

    def test_nested(self):
        x, tangent = (UnitTensor(unit_tensor(), Unit()) for _ in range(2))
        check(torch.sin, compile(torch.sin), [x.requires_grad_()], tangent)

    def test_layers_around_a_graph_break(self):
        def fn(x, y):
            hidden = x.sin()
            torch._dynamo.graph_break()
            return y * hidden

        calls = [(leaf(Unit(2)), leaf(Unit(3))) for _ in range(2)]
        counts = count_compiles(fn, *calls, fullgraph=False, dynamic=True)
        self.assertEqual(counts, [2, 2])

    def test_autograd_function(self):
        def fn(x):
            return Relay.apply(x)

        check(fn, compile(fn), [leaf()], unit_tensor())

    def test_autograd_function_that_reads_a_member_of_its_tangent(self):
        class Weigh(Relay):
            @staticmethod
            def backward(ctx, grad):
                return grad * grad.unit.offset

        def fn(x):
            return Weigh.apply(x)

        x, compiled = leaf(Unit(offset=1)), torch.compile(fn, backend="aot_eager")
        check(fn, compiled, [x], unit_tensor(Unit(5, offset=1)))
        # A release that breaks the graph here runs this backward as it is.
        try:
            check(fn, compiled, [x], unit_tensor(Unit(offset=2)))
        except RuntimeError as error:
            self.assertIn("needs a different backward", str(error))

    def test_compiled_autograd(self):
        compiled, compiler = compile(torch.sin), torch.compile(backend="aot_eager")
        for _ in range(2):
            x, tangent = leaf(), unit_tensor()
            out = compiled(x)
            with compiled_autograd._enable(compiler):
                out.backward(tangent)
            assert_same([x.grad], list(torch.autograd.grad(x.sin(), x, tangent)))

    def test_backward_from_the_cache(self):
        def fn(x, y):
            return x.mm(y)

        with empty_caches():
            for _ in range(2):
                torch._dynamo.reset()
                x, y, tangent = (leaf(shape=(32, 32)) for _ in range(3))
                check(fn, torch.compile(fn), [x, y], tangent.detach())
        self.assertEqual(counters["aot_autograd"]["autograd_cache_hit"], 1)

    def test_only_a_tangent_that_changes_the_numbers_is_refused(self):
        def fn(x):
            return x * 3

        x, compiled = leaf(cls=Shifting), compile(fn)
        check(fn, compiled, [x], unit_tensor(Unit(5), cls=Shifting))
        with self.assertRaisesRegex(RuntimeError, "Unit .* needs a different backward"):
            compiled(x).backward(unit_tensor(Unit(offset=1), cls=Shifting))

    def test_only_a_mutation_that_changes_the_numbers_is_refused(self):
        x, compiled = leaf(cls=Shifting), compile(lambda x: x * 3)
        tangent = unit_tensor(x.unit, cls=Shifting)
        out = compiled(x)
        x.unit.factor = 5
        assert_same(torch.autograd.grad(out, x, tangent)[0], tangent * 3)
        out = compiled(x)
        x.unit.offset = 1
        with self.assertRaisesRegex(RuntimeError, "mutated .* backward.*Unit.offset"):
            out.backward(tangent)

    @unittest.skipIf(not torch.distributed.is_available(), "needs torch.distributed")
    def test_equivalent_mesh(self):
        from torch.distributed.tensor import DTensor, Shard
        from torch.testing._internal.distributed.ranks import fake_group

        with fake_group():
            meshes = [
                torch.distributed.DeviceMesh("cpu", [0, 1], mesh_dim_names=(name,))
                for name in ("rows", "columns")
            ]
            x, tangent = leaf(meshes[0]), unit_tensor(meshes[1])
            check(torch.neg, compile(torch.neg), [x], tangent)

            t = torch.ones(2, requires_grad=True)
            x, tangent = (
                DTensor.from_local(local, mesh, [Shard(0)])
                for local, mesh in zip((t, torch.ones(2)), meshes)
            )
            compile(lambda x: x * 3)(x).backward(tangent)
            self.assertEqual(t.grad, torch.full((2,), 3.0))


if __name__ == "__main__":
    run_tests()
