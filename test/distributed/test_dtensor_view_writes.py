# Owner(s): ["oncall: distributed"]

import time
import weakref

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.dtensor_transforms import DenseComparison


def assign(x, y):
    x[1:4] = y[:3]


def write_two_views(x, y):
    first, second = x[:2], x[3:]
    first.zero_()
    second.mul_(2)


WRITES = {
    "slice": lambda x, y: x[2:4].zero_(),
    "assignment": assign,
    "row": lambda x, y: x[3].add_(y[0]),
    "view_of_view": lambda x, y: x[1:].t()[1, ::2].fill_(7),
    "two_views": write_two_views,
    "split": lambda x, y: x.split(2)[1].neg_(),
    "foreach": lambda x, y: torch._foreach_mul_([x[:1], x[4:]], 3),
    "out": lambda x, y: torch.add(y[:2], y[2:4], out=x[1:3]),
}


@instantiate_parametrized_tests
class TestViewWrites(DenseComparison):
    @parametrize("name", WRITES)
    def test_write_reaches_the_base(self, name):
        x, y = self.values(5, 3), self.values(5, 3, seed=1)
        sharded = self.place(x, [Shard(0)])
        WRITES[name](sharded, self.place(y, [Replicate()]))
        WRITES[name](x, y)
        self.assertEqual(sharded.placements, (Shard(0),))
        self.assertDense(sharded, x)

    def test_slice_of_a_temporary_is_updated(self):
        x = self.values(5, 3)
        self.assertDense(self.place(x, [Shard(0)])[1:3].relu_(), x[1:3].relu())

    def test_write_to_a_clone_stays_there(self):
        x = self.values(5, 3)
        sharded = self.place(x, [Shard(0)])
        sharded[1:3].clone().zero_()
        self.assertDense(sharded, x)

    def test_write_to_a_partial_product_is_not_lost(self):
        local = self.values(4, 3)
        dense = local**self.world_size
        x = DTensor.from_local(local, self.mesh, [Partial("product")])
        row = x[1]
        self.assertDense(row, dense[1])
        # Whether the view keeps the placement, or is a reduced copy, varies by release.
        if row.placements == x.placements:
            row.zero_()
            dense[1] = 0
        else:
            with self.assertRaisesRegex(RuntimeError, "Redistribute the DTensor first"):
                row.zero_()
        self.assertDense(x, dense)

    def test_gradient(self):
        def f(x):
            y = x.sin()
            y[1:3].mul_(3)
            return y

        self.compare("backward", lambda x: f(x).full_tensor(), f, ((5, 3), [Shard(0)]))

    def test_gathered_copy_dies_with_its_views(self):
        sharded = self.place(self.values(6, 3), [Shard(0)])
        view = sharded[1:3]
        storage = weakref.ref(view._local_tensor.untyped_storage())
        self.assertIsNotNone(storage())
        del view
        # Gloo's thread lets go of the gathered tensor a moment after the wait returns.
        deadline = time.monotonic() + 10
        while storage() is not None and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertIsNone(storage())


if __name__ == "__main__":
    run_tests()
