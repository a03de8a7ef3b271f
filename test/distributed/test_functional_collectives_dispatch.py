# Owner(s): ["module: c10d"]

import sys

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives  # noqa: F401
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)
from torch.testing._internal.distributed.ranks import fake_group


ops = torch.ops._c10d_functional
OPERATORS = {
    "all_reduce": lambda x, g: ops.all_reduce(x, "sum", g),
    "all_reduce_": lambda x, g: ops.all_reduce_.default(x, "sum", g),
    "all_reduce_coalesced": lambda x, g: ops.all_reduce_coalesced([x], "sum", g)[0],
    "all_gather": lambda x, g: ops.all_gather_into_tensor(x, 2, g),
}


@instantiate_parametrized_tests
class TestDispatch(TestCase):
    @parametrize("name", OPERATORS)
    @parametrize("requires_grad", [False, True])
    def test_python_kernel_runs_only_for_derivatives(self, name, requires_grad):
        x, called = torch.ones(4, requires_grad=requires_grad).clone(), set()
        with fake_group():
            previous = sys.getprofile()
            sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
            try:
                out = ops.wait_tensor(OPERATORS[name](x, dist.group.WORLD.group_name))
            finally:
                sys.setprofile(previous)
        self.assertEqual("redispatch" in called, requires_grad)
        self.assertEqual(out.requires_grad, requires_grad)


if __name__ == "__main__":
    run_tests()
