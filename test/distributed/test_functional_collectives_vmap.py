# Owner(s): ["module: c10d"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch.func import vmap
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase
from torch.utils._python_dispatch import TorchDispatchMode


WORLD_SIZE = 3


ops = torch.ops._c10d_functional
ROWS = [[0, 1, 2], [1, 1, 1], [3, 0, 0]]
OPERATORS = {
    "all_reduce": lambda x, g: ops.all_reduce(x, "sum", g),
    "all_reduce_max": lambda x, g: ops.all_reduce(x, "max", g),
    "all_gather": lambda x, g: ops.all_gather_into_tensor(x, WORLD_SIZE, g),
    "reduce_scatter": lambda x, g: ops.reduce_scatter_tensor(x, "sum", WORLD_SIZE, g),
    "all_to_all": lambda x, g: ops.all_to_all_single(
        x, [row[dist.get_rank()] for row in ROWS], ROWS[dist.get_rank()], g
    ),
    "broadcast": lambda x, g: ops.broadcast(x, 1, g),
}


def bind(name):
    return lambda x: funcol.wait_tensor(OPERATORS[name](x, dist.group.WORLD.group_name))


class RecordCollectives(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.shapes = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "_c10d_functional" and op != ops.wait_tensor.default:
            self.shapes.append(args[0].shape)
        return op(*args, **kwargs or {})


@instantiate_parametrized_tests
class TestVmap(RanksTestCase):
    world_size = WORLD_SIZE

    @parametrize("name", OPERATORS)
    def test_one_collective_whatever_the_batch_dim(self, name):
        f, rank = bind(name), dist.get_rank()
        batch = self.sample(4, 3, 2)[rank]
        expected = torch.stack([f(x) for x in batch])
        with RecordCollectives() as record:
            actual = vmap(f, in_dims=rank)(batch.movedim(0, rank).contiguous())
        self.assertEqual(actual, expected)
        self.assertEqual(len(record.shapes), 1)

    @parametrize("name", OPERATORS)
    def test_nested_and_viewed(self, name):
        def f(x):
            return bind(name)(x).view(-1)

        batch = self.sample(2, 4, 3, 2)[dist.get_rank()]
        expected = torch.stack([torch.stack([f(x) for x in xs]) for xs in batch])
        self.assertEqual(vmap(vmap(f))(batch), expected)
        legacy = torch._vmap_internals._vmap
        self.assertEqual(legacy(legacy(f))(batch), expected)

    def test_scalar_examples(self):
        xs = self.sample(4)
        self.assertEqual(vmap(bind("all_reduce"))(xs[dist.get_rank()]), xs.sum(0))
        self.assertEqual(vmap(bind("all_gather"))(xs[dist.get_rank()]), xs.t())

    def test_unbatched_input_is_sent_once(self):
        xs = self.sample(2)
        f = vmap(lambda _: bind("all_reduce")(xs[dist.get_rank()]), out_dims=None)
        with RecordCollectives() as record:
            self.assertEqual(f(torch.ones(5)), xs.sum(0))
        self.assertEqual(record.shapes, [(2,)])

    def test_coalesced_with_unbatched_input(self):
        rank, group = dist.get_rank(), dist.group.WORLD.group_name
        batches, constants = self.sample(4, 3), self.sample(6, 2, seed=1)
        for op, args in (
            (ops.all_reduce_coalesced, ("sum", group)),
            (ops.all_gather_into_tensor_coalesced, (WORLD_SIZE, group)),
            (ops.reduce_scatter_tensor_coalesced, ("sum", WORLD_SIZE, group)),
        ):

            def f(x, op=op, args=args):
                return [funcol.wait_tensor(t) for t in op([x, constants[rank]], *args)]

            expected = [torch.stack(column) for column in zip(*map(f, batches[rank]))]
            self.assertEqual(vmap(f)(batches[rank]), expected)


if __name__ == "__main__":
    run_tests()
