# Owner(s): ["oncall: distributed"]

import copy

import torch
from torch import func, nn
from torch.autograd import forward_ad
from torch.nn.parallel import DistributedDataParallel
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase
from torch.utils.checkpoint import checkpoint


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 4), nn.Linear(4, 3)
        self.register_buffer("scale", torch.rand(4))

    def forward(self, x):
        return self.second((self.first(x) * self.scale).tanh()).sin()


def dual(module, x):
    with forward_ad.dual_level():
        return sum(forward_ad.unpack_dual(module(forward_ad.make_dual(x, x.cos()))))


def penalty(module, x):
    y = module(x.requires_grad_())
    return y + torch.autograd.grad(y.sum(), x, create_graph=True)[0]


JOBS = {
    "jvp": lambda module, x: sum(func.jvp(module, (x,), (x.cos(),))),
    "forward_ad": dual,
    "vmap": lambda module, x: func.vmap(module)(x),
    "grad": lambda module, x: func.grad(lambda x: module(x).sum())(x),
    "double_backward": penalty,
}


@instantiate_parametrized_tests
class TestDDP(RanksTestCase):
    def models(self, model=Model, **options):
        torch.manual_seed(0)
        dense = model().double()
        return dense, DistributedDataParallel(copy.deepcopy(dense), **options)

    @parametrize("job", JOBS)
    @parametrize("option", ["", "find_unused_parameters", "static_graph"])
    def test_training(self, job, option):
        dense, ddp = self.models(**({option: True} if option else {}))
        for step in range(3):
            xs = self.sample(5, 3, seed=step)
            for module, x in ((dense, xs.flatten(0, 1)), (ddp, xs[self.rank])):
                module.zero_grad()
                JOBS[job](module, x.clone()).square().mean().backward()
            self.assertEqual(
                [p.grad for p in ddp.parameters()], [p.grad for p in dense.parameters()]
            )

    def test_static_graph_inside_a_reentrant_checkpoint(self):
        class Checkpointed(Model):
            def forward(self, x):
                return checkpoint(super().forward, x, use_reentrant=True)

        dense, ddp = self.models(Checkpointed, static_graph=True)
        xs = self.sample(5, 3).requires_grad_()
        dense(xs).mean().backward()
        ddp(xs[self.rank]).mean().backward()
        self.assertEqual(ddp.module.first.weight.grad, dense.first.weight.grad)

    def test_per_sample_gradients(self):
        def per_sample(module):
            def loss(params, buffers, x):
                return func.functional_call(module, (params, buffers), x).sum()

            state = dict(module.named_parameters()), dict(module.named_buffers())
            grads = func.vmap(func.grad(loss), (None, None, 0))(*state, x)
            return list(grads.values())

        x = self.sample(5, 3)[self.rank]
        self.assertEqual(*map(per_sample, self.models()))


if __name__ == "__main__":
    run_tests()
