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


MODELS = {
    "min": lambda xs: xs.amin(0),
    "max": lambda xs: xs.amax(0),
    "product": lambda xs: functools.reduce(torch.mul, xs),
}


def two_derivatives(f, x, v):
    x = x.clone().requires_grad_()
    (grad,) = torch.autograd.grad(f(x).sin().sum(), x, create_graph=True)
    return grad, torch.autograd.grad(grad, x, v)[0]


@instantiate_parametrized_tests
class TestReductionGradients(TestCase):
    @parametrize("reduce_op", MODELS)
    @on_ranks
    def test_against_dense_model(self, reduce_op):
        rank, xs, vs = dist.get_rank(), sample(6), sample(6, seed=1)
        xs[:2, 0], xs[1:, 1], xs[0, 2], xs[1:, 3] = 3, -3, 0, 0  # Ties and zeros.
        group, model = dist.group.WORLD, MODELS[reduce_op]
        expected = two_derivatives(lambda xs: model(xs).expand_as(xs), xs, vs)
        for f in (
            lambda x: funcol.all_reduce(x, reduce_op, group),
            lambda x: funcol.all_reduce_coalesced([x], reduce_op, group)[0],
        ):
            actual = two_derivatives(f, xs[rank], vs[rank])
            self.assertEqual(actual, [t[rank] for t in expected])

    @on_ranks
    def test_average(self):
        def all_reduce(x, reduce_op, group_name):
            """Gloo has no average."""
            x = x.clone()
            dist.all_reduce(x)
            return x / WORLD_SIZE if reduce_op == "avg" else x

        rank, vs = dist.get_rank(), sample(4)
        x = torch.ones(4, dtype=vs.dtype, requires_grad=True)
        with torch.library._scoped_library("_c10d_functional", "IMPL") as library:
            library.impl("all_reduce", all_reduce, "CPU")
            (funcol.all_reduce(x, "avg", dist.group.WORLD) @ vs[rank]).backward()
        self.assertEqual(x.grad, vs.mean(0))


if __name__ == "__main__":
    run_tests()
