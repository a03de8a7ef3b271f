# Owner(s): ["module: dynamo"]

import os
import sys
from unittest import mock

import torch
import torch.distributed as dist
from torch._dynamo.test_case import run_tests, TestCase


class TestAllGatherDefaultGroup(TestCase):
    def setUp(self):
        super().setUp()
        if sys.platform == "linux":
            self.addCleanup(mock.patch.stopall)
            mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo").start()
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        self.addCleanup(dist.destroy_process_group)

    def test_group_left_out(self):
        @torch.compile(backend="aot_eager", fullgraph=True)
        def fn(out, x):
            dist.all_gather_into_tensor(out, x)

        out, x = torch.zeros(4), torch.arange(4.0)
        fn(out, x)
        self.assertEqual(out, x)


if __name__ == "__main__":
    run_tests()
