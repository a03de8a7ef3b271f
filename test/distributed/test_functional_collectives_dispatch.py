# Owner(s): ["module: c10d"]

from unittest import mock

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
import torch.distributed._functional_collectives_autograd as kernels
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)
from torch.testing._internal.distributed.fake_pg import FakeStore


COLLECTIVES = {
    "all_reduce": lambda x, g: funcol.all_reduce(x, "sum", g),
    "all_gather": lambda x, g: funcol.all_gather_tensor(x, 0, g),
    "reduce_scatter": lambda x, g: funcol.reduce_scatter_tensor(x, "sum", 0, g),
    "all_to_all": lambda x, g: funcol.all_to_all_single(x, None, None, g),
    "broadcast": lambda x, g: funcol.broadcast(x, 0, g),
}


@instantiate_parametrized_tests
class TestDispatch(TestCase):
    @parametrize("name", COLLECTIVES)
    @parametrize("requires_grad", [False, True])
    def test_kernel_runs_only_for_derivatives(self, name, requires_grad):
        dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
        self.addCleanup(dist.destroy_process_group)
        x = torch.ones(4, requires_grad=requires_grad)
        first_step = kernels._is_plain_constant
        with mock.patch.object(kernels, "_is_plain_constant", wraps=first_step) as spy:
            out = COLLECTIVES[name](x, dist.group.WORLD).wait()
        self.assertEqual(spy.called, requires_grad)
        self.assertEqual(out.requires_grad, requires_grad)


if __name__ == "__main__":
    run_tests()
