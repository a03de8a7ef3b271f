# Owner(s): ["oncall: distributed"]

import torch
import torch.distributed.nn.functional as dist_nn
from torch import func
from torch.autograd import forward_ad
from torch.distributed import ReduceOp
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


def on_root(xs):
    return torch.stack([0 * xs, xs])


def like(x):
    return torch.empty_like(x)


# A rank's result from its input of two rows, and the stack of both ranks' results
# from the stack of their inputs. The root is rank 1.
COLLECTIVES = {
    "all_reduce": (dist_nn.all_reduce, lambda xs: xs.sum(0).expand_as(xs)),
    "all_reduce_max": (
        lambda x: dist_nn.all_reduce(x, ReduceOp.MAX),
        lambda xs: xs.amax(0).expand_as(xs),
    ),
    "all_gather": (
        lambda x: torch.stack(dist_nn.all_gather(x)),
        lambda xs: torch.stack([xs, xs]),
    ),
    "all_gather_base": (
        lambda x: dist_nn._all_gather_base(like(x.repeat(2, 1)), x),
        lambda xs: xs.flatten(0, 1).expand(2, -1, -1),
    ),
    "broadcast": (lambda x: dist_nn.broadcast(x, 1), lambda xs: xs[1].expand_as(xs)),
    "gather": (lambda x: torch.stack(dist_nn.gather(x, 1)), on_root),
    "scatter": (lambda x: dist_nn.scatter(list(x), 1), lambda xs: xs[1]),
    "reduce": (
        lambda x: dist_nn.reduce(x, 1) * torch.distributed.get_rank(),
        lambda xs: on_root(xs.sum(0)),
    ),
    "reduce_scatter": (
        lambda x: dist_nn.reduce_scatter(like(x[0]), list(x), ReduceOp.AVG),
        lambda xs: xs.mean(0),
    ),
    "all_to_all": (
        lambda x: torch.stack(dist_nn.all_to_all([like(row) for row in x], list(x))),
        lambda xs: xs.transpose(0, 1),
    ),
    "all_to_all_single": (
        lambda x: dist_nn.all_to_all_single(like(x), x),
        lambda xs: xs.transpose(0, 1),
    ),
}


def gradient(f):
    return func.grad(lambda x: f(x).sin().sum())


def dual(f, x, v):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))).tangent


TRANSFORMS = {
    "grad": lambda f, x, v: gradient(f)(x),
    "jvp": lambda f, x, v: func.jvp(f, (x,), (v,))[1],
    "forward_ad": dual,
    "vmap": lambda f, x, v: func.vmap(f, -1, -1)(torch.stack([x, v], -1)),
    "jvp_of_grad": lambda f, x, v: func.jvp(gradient(f), (x,), (v,))[1],
}


@instantiate_parametrized_tests
class TestTransforms(RanksTestCase):
    @parametrize("name", COLLECTIVES)
    @parametrize("transform", TRANSFORMS)
    def test_matches_one_process(self, name, transform):
        (collective, dense), run = COLLECTIVES[name], TRANSFORMS[transform]
        xs, vs = self.sample(2, 3), self.sample(2, 3, seed=1)
        actual = run(collective, xs[self.rank], vs[self.rank])
        self.assertEqual(actual, run(dense, xs, vs)[self.rank])

    def test_bitwise_reduction_is_refused_only_under_a_transform(self):
        def f(x):
            return dist_nn.all_reduce(x, ReduceOp.BOR)

        x = torch.full((2, 3), 1 << self.rank)
        with forward_ad.dual_level():
            self.assertEqual(f(x), torch.full_like(x, 3))
        with self.assertRaisesRegex(NotImplementedError, "reduces only by"):
            func.vmap(f)(x)


if __name__ == "__main__":
    run_tests()
