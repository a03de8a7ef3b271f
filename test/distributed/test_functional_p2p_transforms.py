# Owner(s): ["module: c10d"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch import func
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)
from torch.testing._internal.distributed.fake_pg import FakeStore


ops = torch.ops._c10d_functional
OPERATORS = {
    "isend": lambda x, g: ops.isend(x, 1, 0, g),
    "irecv": lambda x, g: ops.irecv(x, 1, 0, g),
    "batch_p2p_ops": lambda x, g: ops.batch_p2p_ops(["irecv"], [1], [0], [x], g)[0],
}


@instantiate_parametrized_tests
class TestPointToPoint(TestCase):
    @parametrize("name", OPERATORS)
    def test_refused_by_name(self, name):
        dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
        self.addCleanup(dist.destroy_process_group)

        def f(x):
            out = OPERATORS[name](2 * x, dist.group.WORLD.group_name)
            return funcol.wait_tensor(out).sum()

        for transform in (func.grad, func.jacfwd, func.vmap):
            with self.assertRaisesRegex(NotImplementedError, f"{name} has no deriv"):
                transform(f)(torch.ones(2, 3))


if __name__ == "__main__":
    run_tests()
