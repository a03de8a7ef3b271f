# Owner(s): ["oncall: distributed"]

import torch
import torch.distributed as dist
from torch import func
from torch.autograd import forward_ad
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


CALLS = {
    "all_reduce": lambda x, peer: dist.all_reduce(x),
    "broadcast": lambda x, peer: dist.broadcast(tensor=x, src=0),
    "reduce": lambda x, peer: dist.reduce(x, 0),
    "all_gather": lambda x, peer: dist.all_gather([x, x + 1], x.detach()),
    "all_to_all_single": lambda x, peer: dist.all_to_all_single(x.detach() + 1, x),
    "isend": lambda x, peer: dist.isend(x, peer),
    "irecv": lambda x, peer: dist.irecv(x, peer),
}


def reduced(x):
    x = x.clone()
    dist.all_reduce(x)
    return x


class Reduce(torch.autograd.Function):
    forward = staticmethod(reduced)

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def jvp(ctx, tangent):
        return reduced(tangent)


@instantiate_parametrized_tests
class TestEagerTangents(RanksTestCase):
    @parametrize("name", CALLS)
    def test_tangent_is_refused(self, name):
        with forward_ad.dual_level():
            x = forward_ad.make_dual(torch.ones(2), torch.ones(2))
            with self.assertRaisesRegex(NotImplementedError, rf"\.{name} .*tangent"):
                CALLS[name](x, 1 - self.rank)

    def test_tangent_of_an_outer_transform_is_refused(self):
        x = self.sample(3)[self.rank]
        for f in (
            reduced,
            func.grad(lambda x: reduced(x).sin().sum()),
            lambda x: func.jvp(lambda y: y * reduced(x), (x.detach(),), (x,))[1],
        ):
            with self.assertRaisesRegex(NotImplementedError, "all_reduce .*tangent"):
                func.jvp(f, (x,), (x,))

    def test_constant_is_reduced(self):
        xs = self.sample(3)
        x = xs[self.rank]
        _, tangent = func.jvp(lambda x: x * reduced(x.detach()), (x,), (x,))
        self.assertEqual(tangent, x * xs.sum(0))

    def test_tangent_is_reduced_by_hand(self):
        xs, ts = self.sample(3), self.sample(3, seed=1)
        with forward_ad.dual_level():
            x = forward_ad.make_dual(xs[self.rank].clone(), ts[self.rank].clone())
            for part in forward_ad.unpack_dual(x):
                dist.all_reduce(part)
            self.assertEqual(tuple(forward_ad.unpack_dual(x)), (xs.sum(0), ts.sum(0)))

    def test_function_with_a_rule_of_its_own(self):
        xs, ts = self.sample(3), self.sample(3, seed=1)
        result = func.jvp(Reduce.apply, (xs[self.rank],), (ts[self.rank],))
        self.assertEqual(result, (xs.sum(0), ts.sum(0)))


if __name__ == "__main__":
    run_tests()
