# Owner(s): ["module: c10d"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives  # noqa: F401
from torch import func
from torch.autograd import forward_ad
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


ops = torch.ops._c10d_functional


def exchange(outgoing, incoming):
    peer, group = 1 - dist.get_rank(), dist.group.WORLD.group_name
    sent = ops.isend(outgoing, peer, 0, group)
    received = ops.wait_tensor(ops.irecv(incoming, peer, 0, group))
    return ops.wait_tensor(sent), received


def dual(f):
    def run(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x))).tangent

    return run


OPERATORS = {
    "isend": lambda x, g: ops.isend(x, 1, 0, g),
    "irecv": lambda x, g: ops.irecv(x, 1, 0, g),
    "batch_p2p_ops": lambda x, g: ops.batch_p2p_ops(["irecv"], [1], [0], [x], g)[0],
}
TRANSFORMS = (func.grad, func.jacfwd, func.vmap, dual)


@instantiate_parametrized_tests
class TestPointToPoint(RanksTestCase):
    @parametrize("name", OPERATORS)
    def test_derivative_or_batch_is_refused_by_name(self, name):
        def f(x):
            return OPERATORS[name](2 * x, dist.group.WORLD.group_name).sum()

        for transform in TRANSFORMS:
            with self.assertRaisesRegex(NotImplementedError, f"{name} cannot carry"):
                transform(f)(torch.ones(2, 3))

    def test_constants_pass(self):
        xs = self.sample(3)
        mine, theirs, buffer = xs[self.rank], xs[1 - self.rank], torch.zeros_like(xs[0])
        for transform in TRANSFORMS:
            self.assertEqual(
                transform(lambda x: (x * exchange(mine, buffer)[1]).sum())(xs),
                transform(lambda x: (x * theirs).sum())(xs),
            )

    def test_pipeline_sends_its_gradients_by_hand(self):
        xs = self.sample(3)
        activation = 2 * xs[self.rank].requires_grad_()
        buffer = torch.zeros_like(xs[0], requires_grad=True)
        exchange(activation, buffer)[1].square().sum().backward()
        self.assertEqual(buffer.grad, 4 * xs[1 - self.rank])

    def test_backward_through_a_message_is_refused(self):
        x = torch.ones(3, requires_grad=True)
        for out, name in zip(exchange(2 * x, 3 * x), ("isend", "irecv")):
            with self.assertRaisesRegex(NotImplementedError, f"{name} cannot carry"):
                out.sum().backward()


if __name__ == "__main__":
    run_tests()
