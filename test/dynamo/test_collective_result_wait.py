# Owner(s): ["module: dynamo"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.distributed.ranks import fake_group


class TestCollectiveResultWait(TestCase):
    @fake_group()
    def test_fullgraph(self):
        def fn(x):
            return funcol.all_reduce(x, "sum", dist.group.WORLD).wait().sin()

        x = torch.arange(4.0)
        self.assertEqual(
            torch.compile(fn, backend="aot_eager", fullgraph=True)(x), fn(x)
        )


if __name__ == "__main__":
    run_tests()
