# Owner(s): ["oncall: distributed"]

import copy

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing._internal.common_utils import run_tests
from torch.testing._internal.distributed.ranks import RanksTestCase


class TestFullyShardOnCpu(RanksTestCase):
    def test_gradients_are_averaged(self):
        torch.manual_seed(0)
        dense = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 2))
        sharded, xs = copy.deepcopy(dense), self.sample(5, 3).float()
        for module in (sharded[1], sharded):
            fully_shard(module, mesh=init_device_mesh("cpu", (2,)))
        dense(xs).sin().mean().backward()
        sharded(xs[self.rank]).sin().mean().backward()
        self.assertEqual(sharded[0].weight.grad.full_tensor(), dense[0].weight.grad)


if __name__ == "__main__":
    run_tests()
