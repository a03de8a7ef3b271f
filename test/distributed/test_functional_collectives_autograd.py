# Owner(s): ["module: c10d"]

import atexit
import functools
import multiprocessing.connection
import os
import shutil
import sys
import tempfile
import traceback

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch import func
from torch.autograd import forward_ad
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


WORLD_SIZE = 3
RANKS = {}  # The pipe to each running rank, and its process.


def serve(rank, path, pipe):
    if sys.platform == "linux":
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    store = dist.FileStore(path, WORLD_SIZE)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=WORLD_SIZE)
    while True:
        cls, name = pipe.recv()
        try:
            torch._dynamo.reset()
            getattr(cls(name), name)()
            dist.barrier()
            pipe.send(None)
        except Exception:
            pipe.send(f"rank {rank}: {traceback.format_exc()}")


def start_ranks():
    context = multiprocessing.get_context("forkserver")
    # Importing common_utils touches CUDA, which a forked process could not use then.
    shared = [] if torch.cuda.is_available() else [TestCase.__module__]
    context.set_forkserver_preload(["torch._dynamo", *shared])
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    for rank in range(WORLD_SIZE):
        ours, theirs = context.Pipe()
        args = (rank, os.path.join(folder, "store"), theirs)
        RANKS[ours] = context.Process(target=serve, args=args, daemon=True)
        RANKS[ours].start()
        theirs.close()


def tearDownModule():
    while RANKS:
        _, process = RANKS.popitem()
        process.kill()
        process.join()


def on_ranks(test):
    """Run a test on every rank. The ranks are restarted only after a failure."""

    @functools.wraps(test)
    def wrapper(self, **params):
        if multiprocessing.current_process().daemon:
            return test(self, **params)
        if not RANKS:
            start_ranks()
        try:
            for pipe in RANKS:
                pipe.send((type(self), self._testMethodName))
            pending = set(RANKS)
            while pending:
                ready = multiprocessing.connection.wait(pending, timeout=600)
                self.assertTrue(ready, "the ranks hang")
                pending.remove(ready[0])
                if failure := ready[0].recv():
                    self.fail(failure)
        except BaseException:
            tearDownModule()
            raise

    return wrapper


def sample(*shape, seed=0):
    """Every rank's values, stacked along dim 0."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(WORLD_SIZE, *shape, generator=generator, dtype=torch.float64)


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
class TestOperatorAutograd(TestCase):
    @parametrize("name", OPERATORS)
    @on_ranks
    def test_against_dense_model(self, name):
        op, args, model = OPERATORS[name]
        rank, xs, vs = dist.get_rank(), sample(3, 2), sample(3, 2, seed=1)
        actual = derivatives(
            lambda x: call(op, x.sin(), *args).sin() * x.sum(), xs[rank], vs[rank]
        )
        expected = derivatives(
            lambda xs: model(xs.sin()).sin() * xs.sum((1, 2), keepdim=True), xs, vs
        )
        self.assertEqual(actual, [t[rank] for t in expected])

    @parametrize("name", OPERATORS)
    @on_ranks
    def test_only_one_rank_has_a_tangent(self, name):
        op, args, model = OPERATORS[name]
        rank, xs, vs = dist.get_rank(), sample(3, 2), sample(3, 2, seed=1)
        has_tangent = (torch.arange(WORLD_SIZE) == 1).view(-1, 1, 1)

        def local(x):
            return call(op, x.sin() if rank == 1 else xs[rank], *args).sin()

        def dense(x):
            return model(torch.where(has_tangent, x.sin(), xs)).sin()[rank]

        for transform in (jvp, dual, lambda f, x, v: func.jacfwd(f)(x)):
            self.assertEqual(
                transform(local, xs[1], vs[1]), transform(dense, xs[1], vs[1])
            )

    @on_ranks
    def test_coalesced_ranks_use_different_entries(self):
        rank, xs, vs = dist.get_rank(), sample(2), sample(2, seed=1)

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
    @on_ranks
    def test_tangent_of_nonlinear_reduction(self, reduce_op):
        model = {"min": torch.amin, "max": torch.amax, "product": torch.prod}[reduce_op]
        rank, xs, vs = dist.get_rank(), sample(6), sample(6, seed=1)
        xs[:2, 0], xs[1:, 1], xs[0, 2], xs[1:, 3] = 9, -9, 0, 0  # Ties and zeros.
        expected = jvp(lambda xs: model(xs, 0), xs, vs)
        for transform in (jvp, dual):
            actual = transform(
                lambda x: call(ops.all_reduce, x, reduce_op), xs[rank], vs[rank]
            )
            self.assertEqual(actual, expected)

    @parametrize("namespace", ["_c10d_functional", "_c10d_functional_autograd"])
    @on_ranks
    def test_nonlinear_reduce_scatter_is_refused_by_name(self, namespace):
        def f(x):
            op = getattr(torch.ops, namespace).reduce_scatter_tensor
            return call(op, x, "max", WORLD_SIZE)

        in_flight = torch._C._distributed_c10d._get_work_registry_size
        before, x = in_flight(), torch.ones(WORLD_SIZE)
        for attempt in (
            lambda: jvp(f, x, x),
            lambda: jvp(lambda y: f(y if dist.get_rank() else x), x, x),
            lambda: func.vjp(f, x)[1](torch.ones(1)),
        ):
            with self.assertRaisesRegex(RuntimeError, "'max'"):
                attempt()
        self.assertEqual(in_flight(), before)

    @on_ranks
    def test_integers_have_no_tangent(self):
        def f(x):
            return x * call(ops.all_reduce, torch.tensor(1 << dist.get_rank()), "bor")

        x, v = sample(2)[:2]
        self.assertEqual(jvp(f, x, v), 7 * v)

    @on_ranks
    def test_backward_from_pending_result(self):
        xs = sample(4)
        for finish in (lambda y: y, lambda y: y.wait(), funcol.wait_tensor):
            x = xs[dist.get_rank()].clone().requires_grad_()
            pending = funcol.all_reduce(x, "sum", dist.group.WORLD)
            self.assertIsInstance(pending, funcol.AsyncCollectiveTensor)
            finish(pending[1:]).mul_(2).sin().sum().backward()
            self.assertEqual(x.grad[1:], 2 * WORLD_SIZE * (2 * xs.sum(0)[1:]).cos())


if __name__ == "__main__":
    run_tests()
