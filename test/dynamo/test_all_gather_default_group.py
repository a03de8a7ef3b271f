# Owner(s): ["module: dynamo"]

import torch
import torch.distributed as dist
from torch._dynamo.test_case import run_tests
from torch.testing._internal.distributed.ranks import RanksTestCase


class TestAllGatherDefaultGroup(RanksTestCase):
    world_size = 1

    def test_group_left_out(self):
        @torch.compile(backend="aot_eager", fullgraph=True)
        def fn(out, x):
            dist.all_gather_into_tensor(out, x)

        out, x = torch.zeros(4), torch.arange(4.0)
        fn(out, x)
        self.assertEqual(out, x)


if __name__ == "__main__":
    run_tests()
