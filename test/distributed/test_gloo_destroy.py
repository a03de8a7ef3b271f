# Owner(s): ["module: c10d"]

import faulthandler
import time

import torch
import torch.distributed as dist
from torch.testing._internal.common_utils import run_tests
from torch.testing._internal.distributed.ranks import RanksTestCase


class TestGlooDestroy(RanksTestCase):
    world_size = 2

    def test_worker_that_holds_the_last_reference_to_a_tensor(self):
        group, total = dist.new_group(backend="gloo"), torch.ones(3)
        # Only a watchdog that needs no GIL can end the deadlock.
        faulthandler.dump_traceback_later(30, exit=True, file=2)
        time.sleep(0.5 * self.rank)
        dist.all_reduce(total.view(3), group=group, async_op=True)
        dist.destroy_process_group(group)
        del group
        faulthandler.cancel_dump_traceback_later()
        self.assertEqual(total, torch.full((3,), 2.0))


if __name__ == "__main__":
    run_tests()
