# Owner(s): ["module: c10d"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch import func
from torch.autograd import forward_ad
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


WORLD_SIZE = 3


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
class TestInplaceOperators(RanksTestCase):
    world_size = WORLD_SIZE

    @parametrize("name", OPERATORS)
    def test_against_dense_model(self, name):
        call, model = OPERATORS[name]
        rank, xs, vs = dist.get_rank(), self.sample(4), self.sample(4, seed=1)

        def local(x):
            return funcol.wait_tensor(call(2 * x, dist.group.WORLD.group_name)).sin()

        def dense(xs):
            return model(2 * xs).sin().expand(WORLD_SIZE, -1)

        expected = [t[rank] for t in transforms(dense, xs, vs)]
        self.assertEqual(transforms(local, xs[rank], vs[rank]), expected)

    def test_asynchronous_without_derivatives(self):
        in_flight = torch._C._distributed_c10d._get_work_registry_size
        before = in_flight()
        x = all_reduce_(torch.ones(4), dist.group.WORLD.group_name)
        self.assertEqual(in_flight(), before + 1)
        self.assertEqual(funcol.wait_tensor(x), WORLD_SIZE * torch.ones(4))

    def test_parameter_is_set_and_stays_a_leaf(self):
        xs = self.sample(4)
        weight = torch.nn.Parameter(xs[self.rank].clone())
        funcol.wait_tensor(broadcast_(weight, dist.group.WORLD.group_name))
        weight.square().sum().backward()
        self.assertEqual(weight.grad, 2 * xs[1])

    def test_write_through_the_waited_result(self):
        def f(x):
            y = all_reduce_(2 * x, dist.group.WORLD.group_name)
            ops.wait_tensor(y).neg_()
            return y.sin()

        def dense(xs):
            return (-2 * xs.sum(0)).sin().expand(WORLD_SIZE, -1)

        xs, vs = self.sample(4), self.sample(4, seed=1)
        expected = [t[self.rank] for t in transforms(dense, xs, vs)]
        self.assertEqual(transforms(f, xs[self.rank], vs[self.rank]), expected)


if __name__ == "__main__":
    run_tests()
