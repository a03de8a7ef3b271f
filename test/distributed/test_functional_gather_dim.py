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


def gather(x, dim):
    return funcol.all_gather_tensor(x, dim, dist.group.WORLD)


SHAPES = [(2,), (1, 5), (2, 5), (1, 1, 5), (1, 2, 5), (2, 1, 5), (1, 5, 2)]


@instantiate_parametrized_tests
class TestMaybeViewChunkCat(TestCase):
    @parametrize("group_size", [1, 2, 3])
    def test_values(self, group_size):
        for shape in [*SHAPES, (0, 2), (1, 0), (1, 0, 2)]:
            shards = list(sample(*shape)[:group_size])
            for dim in range(-len(shape), len(shape)):
                out = torch._utils._maybe_view_chunk_cat(
                    torch.cat(shards), group_size, dim
                )
                self.assertEqual(out, torch.cat(shards, dim))

    def test_view_when_leading_dims_are_one(self):
        for shape, dim in [((2, 5), 0), ((2, 5), -2), ((1, 5, 2), 1), ((1, 1, 5), -1)]:
            joined = torch.cat(list(sample(*shape)))
            out = torch._utils._maybe_view_chunk_cat(joined, WORLD_SIZE, dim)
            self.assertEqual(out.data_ptr(), joined.data_ptr())

    def test_strided_input(self):
        wide = sample(6)
        for joined in (
            wide[:, 1:],
            wide[:, ::2],
            wide[:, :3].t(),
            wide[0].expand(3, 6),
        ):
            out = torch._utils._maybe_view_chunk_cat(joined, WORLD_SIZE, 1)
            self.assertEqual(out, torch.cat(joined.split(1), 1))

    @parametrize("dim", [-4, -3, 2, 3])
    def test_dim_out_of_range(self, dim):
        for rows in (2, 4):
            with self.assertRaisesRegex(IndexError, "out of range"):
                torch._utils._maybe_view_chunk_cat(torch.ones(rows, 5), 2, dim)


@instantiate_parametrized_tests
class TestGatherDim(TestCase):
    @parametrize("name", ["all_gather_tensor", "all_gather_tensor_autograd"])
    @on_ranks
    def test_every_dim(self, name):
        for shape in SHAPES:
            xs = sample(*shape)
            for dim in range(-len(shape), len(shape)):
                out = getattr(funcol, name)(xs[dist.get_rank()], dim, dist.group.WORLD)
                self.assertEqual(out.clone(), torch.cat(list(xs), dim))

    @on_ranks
    def test_scalar(self):
        xs = sample()
        for dim in (0, -1):
            self.assertEqual(gather(xs[dist.get_rank()], dim).clone(), xs)

    @on_ranks
    def test_strided_input(self):
        for xs in (sample(5, 2).mT, sample(1, 6)[..., ::2]):
            for dim in (0, 1):
                out = gather(xs[dist.get_rank()], dim)
                self.assertEqual(out.clone(), torch.cat(list(xs), dim))

    @parametrize("name", ["all_gather_tensor", "all_gather_tensor_autograd"])
    @on_ranks
    def test_dim_out_of_range_sends_nothing(self, name):
        in_flight = torch._C._distributed_c10d._get_work_registry_size
        before = in_flight()
        for rows in (1, 2):
            for dim in (-4, -3, 2):
                with self.assertRaisesRegex(IndexError, "out of range"):
                    getattr(funcol, name)(torch.ones(rows, 5), dim, dist.group.WORLD)
        self.assertEqual(in_flight(), before)

    @on_ranks
    def test_view_does_not_wait(self):
        xs = sample(1, 5)
        for dim in (1, -1):
            out = gather(xs[dist.get_rank()], dim)
            self.assertIsInstance(out, funcol.AsyncCollectiveTensor)
            self.assertFalse(out.completed)
            self.assertEqual(out.clone(), torch.cat(list(xs), 1))

    @parametrize("rows", [1, 2])
    @on_ranks
    def test_gradient(self, rows):
        rank = dist.get_rank()
        x = sample(rows, 5)[rank].requires_grad_()
        weights = sample(rows, 5 * WORLD_SIZE, seed=1)
        out = funcol.all_gather_tensor_autograd(x, -1, dist.group.WORLD)
        (out * weights[rank]).sum().backward()
        self.assertEqual(x.grad, weights.sum(0).chunk(WORLD_SIZE, 1)[rank])

    @on_ranks
    def test_compiled(self):
        compiled = torch.compile(gather, backend="eager", dynamic=False)
        for shape, dim in [((1, 5), -1), ((1, 2, 5), -1), ((2, 5), -2)]:
            xs = sample(*shape)
            out = compiled(xs[dist.get_rank()], dim)
            self.assertEqual(out.clone(), torch.cat(list(xs), dim))


if __name__ == "__main__":
    run_tests()
