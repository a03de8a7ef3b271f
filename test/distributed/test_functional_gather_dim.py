# Owner(s): ["module: c10d"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


WORLD_SIZE = 3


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
class TestGatherDim(RanksTestCase):
    world_size = WORLD_SIZE

    @parametrize("name", ["all_gather_tensor", "all_gather_tensor_autograd"])
    def test_every_dim(self, name):
        for shape in SHAPES:
            xs = sample(*shape)
            for dim in range(-len(shape), len(shape)):
                out = getattr(funcol, name)(xs[dist.get_rank()], dim, dist.group.WORLD)
                self.assertEqual(out.clone(), torch.cat(list(xs), dim))

    def test_scalar(self):
        xs = sample()
        for dim in (0, -1):
            self.assertEqual(gather(xs[dist.get_rank()], dim).clone(), xs)

    def test_strided_input(self):
        for xs in (sample(5, 2).mT, sample(1, 6)[..., ::2]):
            for dim in (0, 1):
                out = gather(xs[dist.get_rank()], dim)
                self.assertEqual(out.clone(), torch.cat(list(xs), dim))

    @parametrize("name", ["all_gather_tensor", "all_gather_tensor_autograd"])
    def test_dim_out_of_range_sends_nothing(self, name):
        in_flight = torch._C._distributed_c10d._get_work_registry_size
        before = in_flight()
        for rows in (1, 2):
            for dim in (-4, -3, 2):
                with self.assertRaisesRegex(IndexError, "out of range"):
                    getattr(funcol, name)(torch.ones(rows, 5), dim, dist.group.WORLD)
        self.assertEqual(in_flight(), before)

    def test_view_does_not_wait(self):
        xs = sample(1, 5)
        for dim in (1, -1):
            out = gather(xs[dist.get_rank()], dim)
            self.assertIsInstance(out, funcol.AsyncCollectiveTensor)
            self.assertFalse(out.completed)
            self.assertEqual(out.clone(), torch.cat(list(xs), 1))

    @parametrize("rows", [1, 2])
    def test_gradient(self, rows):
        rank = dist.get_rank()
        x = sample(rows, 5)[rank].requires_grad_()
        weights = sample(rows, 5 * WORLD_SIZE, seed=1)
        out = funcol.all_gather_tensor_autograd(x, -1, dist.group.WORLD)
        (out * weights[rank]).sum().backward()
        self.assertEqual(x.grad, weights.sum(0).chunk(WORLD_SIZE, 1)[rank])

    def test_compiled(self):
        compiled = torch.compile(gather, backend="eager")
        # Dynamo makes a dim symbolic once it has changed between calls.
        for shape, dim in [((1, 5), -1), ((1, 2, 5), -1), ((2, 5), -2)]:
            xs = sample(*shape)
            out = compiled(xs[dist.get_rank()], dim)
            self.assertEqual(out.clone(), torch.cat(list(xs), dim))


if __name__ == "__main__":
    run_tests()
