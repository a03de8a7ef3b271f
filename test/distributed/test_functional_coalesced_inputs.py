# Owner(s): ["module: c10d"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch.testing._internal.common_utils import run_tests, TestCase
from torch.testing._internal.distributed.ranks import fake_group


class TestCoalescedInputs(TestCase):
    @fake_group()
    def test_reduce_scatter_leaves_the_list_alone(self):
        tensors = (torch.ones(4, 6), torch.ones(4, 6))
        inputs = list(tensors)
        for _ in range(2):
            outs = funcol.reduce_scatter_tensor_coalesced(
                inputs, "sum", [0, 1], dist.group.WORLD
            )
            self.assertEqual([out.wait().shape for out in outs], [(2, 6), (4, 3)])
        for entry, tensor in zip(inputs, tensors):
            self.assertIs(entry, tensor)


if __name__ == "__main__":
    run_tests()
