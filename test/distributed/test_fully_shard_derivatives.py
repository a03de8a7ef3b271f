# Owner(s): ["oncall: distributed"]

import copy

import torch
from torch import func, nn
from torch.autograd import forward_ad
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


def slope(y, x):
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def penalty(module, x):
    return slope(module(x.requires_grad_()), x)


def penalty_and_another_forward(module, x):
    y, other = module(x.requires_grad_()), module(2 * x.detach())
    return slope(y, x) + other + module(3 * x.detach())


def third_order(module, x):
    return slope(penalty(module, x).sin(), x)


def dual(module, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(module(forward_ad.make_dual(x, x.cos()))).tangent


JOBS = {
    "penalty": penalty,
    "penalty_and_another_forward": penalty_and_another_forward,
    "third_order": third_order,
    "grad": lambda module, x: func.grad(lambda x: module(x).sum())(x),
    "value_of_vjp": lambda module, x: func.vjp(module, x)[0],
    "jvp": lambda module, x: sum(func.jvp(module, (x,), (x.cos(),))),
    "tangent_alone": dual,
    "vmap": lambda module, x: func.vmap(module)(x),
    "jacrev": lambda module, x: func.vmap(func.jacrev(module))(x),
}


@instantiate_parametrized_tests
class TestFullyShard(RanksTestCase):
    def models(self):
        torch.manual_seed(0)
        blocks = [
            nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 3, bias=False))
            for _ in range(2)
        ]
        dense = nn.Sequential(nn.Linear(3, 3), *blocks).double()
        sharded, mesh = copy.deepcopy(dense), init_device_mesh("cpu", (2,))
        for module in (*sharded[1:], sharded):
            fully_shard(module, mesh=mesh)
        return dense, sharded

    def assertSameGradients(self, dense, sharded):
        for expected, actual in zip(dense.parameters(), sharded.parameters()):
            self.assertEqual(actual.grad.full_tensor(), expected.grad)

    @parametrize("job", JOBS)
    def test_training(self, job):
        dense, sharded = self.models()
        optimizers = [torch.optim.SGD(m.parameters(), 0.5) for m in (dense, sharded)]
        for step in range(2):
            xs = self.sample(5, 3, seed=step)
            for module, x in ((dense, xs.flatten(0, 1)), (sharded, xs[self.rank])):
                module.zero_grad()
                JOBS[job](module, x.clone()).cos().mean().backward()
            self.assertSameGradients(dense, sharded)
            for optimizer in optimizers:
                optimizer.step()

    def test_parameters_are_freed_with_the_graph(self):
        dense, sharded = self.models()
        gathered = []
        sharded[1][0].register_forward_hook(lambda m, *_: gathered.append(m.weight))
        xs = self.sample(5, 3)
        for module, x in ((dense, xs.flatten(0, 1)), (sharded, xs[self.rank])):
            loss = penalty(module, x.clone()).cos().mean()
            loss.backward(retain_graph=True)
            loss.backward()
        self.assertSameGradients(dense, sharded)
        self.assertEqual(gathered[0].untyped_storage().nbytes(), 0)

    def test_replaced_parameters_are_refused(self):
        (dense, sharded), x = self.models(), self.sample(5, 3)[0]
        params = dict(sharded.named_parameters())

        def call(params, x):
            return func.functional_call(sharded, params, x).sum()

        with self.assertRaisesRegex(NotImplementedError, "fully_shard.*'0.weight'"):
            func.grad(call)(params, x)
        _, tangent = func.jvp(lambda x: call(params, x), (x,), (x,))
        self.assertEqual(tangent, func.jvp(dense, (x,), (x,))[1].sum())


if __name__ == "__main__":
    run_tests()
