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


def all_reduce_(x, group):
    ops.all_reduce_(x, "sum", group)
    return x


def all_reduce_coalesced_(x, group):
    ops.all_reduce_coalesced_([x], "sum", group)
    return x


def broadcast_(x, group):
    ops.broadcast_(x, 1, group)
    return x


def all_gather_out(x, group):
    out = x.new_empty(WORLD_SIZE * len(x))
    ops.all_gather_into_tensor_out(x, WORLD_SIZE, group, out=out)
    return out


OPERATORS = {
    "all_reduce_": (all_reduce_, lambda xs: xs.sum(0)),
    "all_reduce_coalesced_": (all_reduce_coalesced_, lambda xs: xs.sum(0)),
    "broadcast_": (broadcast_, lambda xs: xs[1]),
    "all_gather_out": (all_gather_out, torch.flatten),
}


def transforms(f, x, v):
    leaf = x.clone().requires_grad_()
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))).tangent
    return [
        f(x),
        tangent,
        torch.autograd.grad(f(leaf).sum(), leaf)[0],
        func.jvp(f, (x,), (v,))[1],
        func.grad(lambda x: f(x).sum())(x),
        func.vmap(f, -1, -1)(torch.stack([x, v], -1)),
    ]


@instantiate_parametrized_tests
class TestInplaceOperators(TestCase):
    @parametrize("name", OPERATORS)
    @on_ranks
    def test_against_dense_model(self, name):
        call, model = OPERATORS[name]
        rank, xs, vs = dist.get_rank(), sample(4), sample(4, seed=1)

        def local(x):
            return funcol.wait_tensor(call(2 * x, dist.group.WORLD.group_name)).sin()

        def dense(xs):
            return model(2 * xs).sin().expand(WORLD_SIZE, -1)

        expected = [t[rank] for t in transforms(dense, xs, vs)]
        self.assertEqual(transforms(local, xs[rank], vs[rank]), expected)

    @on_ranks
    def test_asynchronous_without_derivatives(self):
        in_flight = torch._C._distributed_c10d._get_work_registry_size
        before = in_flight()
        x = all_reduce_(torch.ones(4), dist.group.WORLD.group_name)
        self.assertEqual(in_flight(), before + 1)
        self.assertEqual(funcol.wait_tensor(x), WORLD_SIZE * torch.ones(4))


if __name__ == "__main__":
    run_tests()
