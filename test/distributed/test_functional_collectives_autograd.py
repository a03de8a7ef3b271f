# Owner(s): ["module: c10d"]

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest import mock

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
import torch.distributed.tensor
from torch import func
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


WORLD_SIZE = 3


ops = torch.ops._c10d_functional
old_ops = torch.ops._c10d_functional_autograd
ONES = [1] * WORLD_SIZE


def gathered(xs):
    return xs.flatten(0, 1).expand(WORLD_SIZE, -1, -1)


# Each entry has an operator, its arguments before the group, and a model that
# maps the inputs of all ranks to their outputs.
OPERATORS = {
    "all_reduce": (ops.all_reduce, ["sum"], lambda xs: xs.sum(0).expand_as(xs)),
    "broadcast": (ops.broadcast, [1], lambda xs: xs[1].expand_as(xs)),
}
for suffix, namespace in (("", ops), ("_autograd", old_ops)):
    OPERATORS |= {
        f"all_gather{suffix}": (
            namespace.all_gather_into_tensor,
            [WORLD_SIZE],
            gathered,
        ),
        f"reduce_scatter{suffix}": (
            namespace.reduce_scatter_tensor,
            ["sum", WORLD_SIZE],
            lambda xs: xs.sum(0)[:, None],
        ),
        f"all_to_all{suffix}": (
            namespace.all_to_all_single,
            [ONES, ONES],
            lambda xs: xs.transpose(0, 1),
        ),
    }


def call(op, x, *args):
    return ops.wait_tensor(op(x, *args, dist.group.WORLD.group_name))


def jvp(f, x, v):
    return func.jvp(f, (x,), (v,))[1]


def dual(f, x, v):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))).tangent


def derivatives(f, x, v):
    def loss(x):
        return f(x).sum()

    leaf = x.clone().requires_grad_()
    (grad,) = torch.autograd.grad(loss(leaf), leaf, create_graph=True)
    return [
        grad,
        torch.autograd.grad(grad, leaf, v)[0],
        dual(f, x, v),
        jvp(f, x, v),
        jvp(lambda x: jvp(f, x, v), x, v),
        jvp(func.grad(loss), x, v),
        func.vmap(func.grad(loss), -1, -1)(torch.stack([x, v], -1)),
    ]


@instantiate_parametrized_tests
class TestOperatorAutograd(RanksTestCase):
    world_size = WORLD_SIZE

    @parametrize("name", OPERATORS)
    def test_against_dense_model(self, name):
        op, args, model = OPERATORS[name]
        rank, xs, vs = dist.get_rank(), self.sample(3, 2), self.sample(3, 2, seed=1)
        actual = derivatives(
            lambda x: call(op, x.sin(), *args).sin() * x.sum(), xs[rank], vs[rank]
        )
        expected = derivatives(
            lambda xs: model(xs.sin()).sin() * xs.sum((1, 2), keepdim=True), xs, vs
        )
        self.assertEqual(actual, [t[rank] for t in expected])

    @parametrize("name", OPERATORS)
    def test_only_one_rank_has_a_tangent(self, name):
        op, args, model = OPERATORS[name]
        rank, xs, vs = dist.get_rank(), self.sample(3, 2), self.sample(3, 2, seed=1)
        has_tangent = (torch.arange(WORLD_SIZE) == 1).view(-1, 1, 1)

        def local(x):
            return call(op, x.sin() if rank == 1 else xs[rank], *args).sin()

        def dense(x):
            return model(torch.where(has_tangent, x.sin(), xs)).sin()[rank]

        for transform in (jvp, dual, lambda f, x, v: func.jacfwd(f)(x)):
            self.assertEqual(
                transform(local, xs[1], vs[1]), transform(dense, xs[1], vs[1])
            )

    def test_coalesced_ranks_use_different_entries(self):
        rank, xs, vs = dist.get_rank(), self.sample(2), self.sample(2, seed=1)

        def f(x):
            """Send x in this rank's slot, and use only the next rank's slot."""
            sent = [x if r == rank else torch.ones(2).double() for r in range(3)]
            outs = ops.all_reduce_coalesced(sent, "sum", dist.group.WORLD.group_name)
            return [ops.wait_tensor(out) for out in outs][(rank + 1) % 3]

        self.assertEqual(jvp(f, xs[rank], vs[rank]), vs[(rank + 1) % 3])
        self.assertEqual(func.vjp(f, xs[rank])[1](vs[rank]), (vs[rank - 1],))
        for jacobian in (func.jacfwd, func.jacrev):
            self.assertEqual(jacobian(f)(xs[rank]), torch.eye(2).double())

    @parametrize("reduce_op", ["min", "max", "product"])
    def test_tangent_of_nonlinear_reduction(self, reduce_op):
        model = {"min": torch.amin, "max": torch.amax, "product": torch.prod}[reduce_op]
        rank, xs, vs = dist.get_rank(), self.sample(6), self.sample(6, seed=1)
        xs[:2, 0], xs[1:, 1], xs[0, 2], xs[1:, 3] = 9, -9, 0, 0  # Ties and zeros.
        expected = jvp(lambda xs: model(xs, 0), xs, vs)
        for transform in (jvp, dual):
            actual = transform(
                lambda x: call(ops.all_reduce, x, reduce_op), xs[rank], vs[rank]
            )
            self.assertEqual(actual, expected)

    def test_traced_derivatives_are_the_same_on_every_rank(self):
        """The ranks of a machine share the compiler's caches."""

        def f(x):
            weight = jvp(lambda x: call(ops.all_reduce, x, "product"), x, x)
            return weight, func.grad(lambda x: call(ops.broadcast, x, 1).sum())(x)

        codes = [None] * WORLD_SIZE
        dist.all_gather_object(codes, make_fx(f)(self.sample(2)[self.rank]).code)
        self.assertEqual(set(codes), {codes[0]})

    def test_resharding_operator(self):
        def stand_in(x, gather_dim, shard_dim, group):
            """Gloo has no all-to-all of lists on every release."""
            parts = [torch.empty_like(x.contiguous()) for _ in range(WORLD_SIZE)]
            dist.all_gather(parts, x.contiguous())
            whole = torch.cat(parts, gather_dim)
            return whole.chunk(WORLD_SIZE, shard_dim)[self.rank].contiguous()

        def local(x):
            group = dist.group.WORLD.group_name
            return torch.ops._dtensor.shard_dim_alltoall(x.sin(), 0, -1, group).sin()

        def dense(xs):
            return torch.stack(xs.sin().flatten(0, 1).chunk(WORLD_SIZE, -1)).sin()

        xs, vs = self.sample(1, 3), self.sample(1, 3, seed=1)
        with torch.library._scoped_library("_dtensor", "IMPL") as library:
            library.impl("shard_dim_alltoall", stand_in, "CPU")
            actual = derivatives(local, xs[self.rank], vs[self.rank])
        self.assertEqual(actual, [t[self.rank] for t in derivatives(dense, xs, vs)])

    def test_constant_needs_no_peer_in_forward_mode(self):
        xs, v = self.sample(3), self.sample(3, seed=1)[0]

        def f(x):
            return x * call(ops.all_reduce, xs[self.rank], "max")

        for transform in (jvp, dual):
            result = transform(f, xs[0], v) if self.rank == 0 else f(v)
            self.assertEqual(result, v * xs.amax(0))

    def test_tangent_that_a_peer_would_not_receive_raises(self):
        def total(x):
            return call(ops.all_reduce, x, "sum")

        def slope(x):
            return jvp(total, x, x)

        xs = self.sample(3)
        traced = make_fx(slope)(xs[self.rank])
        for f in (slope, traced):
            if self.rank == 0:
                with mock.patch(f"{funcol.__name__}_peers._PATIENCE_SECONDS", 0.1):
                    with self.assertRaisesRegex(
                        RuntimeError, "all_reduce has a tangent"
                    ):
                        f(xs[0])
            else:
                self.assertEqual(total(xs[self.rank]), xs.sum(0))
            self.assertEqual(f(2 * xs[self.rank]), 2 * xs.sum(0))

    def test_other_thread_sends_no_tangent(self):
        def report():
            return [call(ops.all_reduce, torch.tensor(v), "sum") for v in (1.0, 10.0)]

        with forward_ad.dual_level() if self.rank == 0 else nullcontext():
            with ThreadPoolExecutor(1) as pool:
                self.assertEqual(pool.submit(report).result(), [3.0, 30.0])

    def test_integers_have_no_tangent(self):
        def f(x):
            return x * call(ops.all_reduce, torch.tensor(1 << dist.get_rank()), "bor")

        x, v = self.sample(2)[:2]
        self.assertEqual(jvp(f, x, v), 7 * v)

    def test_backward_from_pending_result(self):
        xs = self.sample(4)
        for finish in (lambda y: y, lambda y: y.wait(), funcol.wait_tensor):
            x = xs[dist.get_rank()].clone().requires_grad_()
            pending = funcol.all_reduce(x, "sum", dist.group.WORLD)
            self.assertIsInstance(pending, funcol.AsyncCollectiveTensor)
            finish(pending[1:]).mul_(2).sin().sum().backward()
            self.assertEqual(x.grad[1:], 2 * WORLD_SIZE * (2 * xs.sum(0)[1:]).cos())


if __name__ == "__main__":
    run_tests()
