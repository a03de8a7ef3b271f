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


COLLECTIVES = {
    "all_to_all": lambda x, g: funcol.all_to_all_single(x, None, None, g),
    "all_to_all_autograd": lambda x, g: funcol.all_to_all_single_autograd(
        x, None, None, g
    ),
    "reduce_scatter": lambda x, g: funcol.reduce_scatter_tensor(x, "sum", 0, g),
    "reduce_scatter_autograd": lambda x, g: funcol.reduce_scatter_tensor_autograd(
        x, "sum", 0, g
    ),
    "reduce_scatter_coalesced": lambda x, g: funcol.reduce_scatter_tensor_coalesced(
        [x], "sum", [0], g
    )[0],
    "all_gather_coalesced": lambda x, g: funcol.all_gather_into_tensor_coalesced(
        [x], g
    )[0],
}


@instantiate_parametrized_tests
class TestStridedInputs(TestCase):
    @parametrize("name", COLLECTIVES)
    @on_ranks
    def test_each_rank_has_other_strides(self, name):
        x = sample(6, 2)[dist.get_rank()]
        layouts = [x, x.t().contiguous().t(), torch.stack([x, x], -1)[..., 0]]
        expected = COLLECTIVES[name](x, dist.group.WORLD).clone()
        with torch.inference_mode(not name.endswith("autograd")):
            actual = COLLECTIVES[name](layouts[dist.get_rank()], dist.group.WORLD)
            self.assertEqual(actual.clone(), expected)


if __name__ == "__main__":
    run_tests()
