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
from torch.distributed.device_mesh import DeviceMesh
from torch.testing._internal.common_utils import run_tests, TestCase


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


class TestPermuteTensor(TestCase):
    @on_ranks
    def test_shapes(self):
        rank = dist.get_rank()
        for shape in [(4,), (2, 5), (1, 3, 2), (0, 2), ()]:
            xs = sample(*shape)
            out = funcol.permute_tensor(xs[rank], [1, 2, 0], dist.group.WORLD)
            self.assertEqual(out.clone(), xs[rank - 1])

    @on_ranks
    def test_subgroup_by_name(self):
        rank, xs, group = dist.get_rank(), sample(4), dist.new_group([0, 2])
        if rank != 1:
            out = funcol.permute_tensor(xs[rank], [1, 0], group.group_name)
            self.assertEqual(out.clone(), xs[2 - rank])

    @on_ranks
    def test_fullgraph(self):
        rank, xs = dist.get_rank(), sample(2, 5)
        for group in (dist.group.WORLD, DeviceMesh("cpu", [0, 1, 2])):
            compiled = torch.compile(
                lambda x, group: funcol.permute_tensor(x, [1, 2, 0], group),
                backend="eager",
                fullgraph=True,
            )
            self.assertEqual(compiled(xs[rank], group).clone(), xs[rank - 1])


if __name__ == "__main__":
    run_tests()
