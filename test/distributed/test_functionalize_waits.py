# Owner(s): ["oncall: distributed"]

import torch
import torch.distributed as dist
from torch.func import functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_functionalize import (
    both_removals,
    FunctionalizeTestCase,
    numbers,
)
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


ops = torch.ops._c10d_functional


class TestFunctionalizeWaits(RanksTestCase, FunctionalizeTestCase):
    @both_removals
    @parametrize("collective", ["all_reduce", "all_reduce_"])
    def test_write_through_the_waited_result(self, collective, remove):
        def f(x):
            y = x + self.rank
            pending = getattr(ops, collective)(y[1], "sum", dist.group.WORLD.group_name)
            head = pending[:2]
            ops.wait_tensor(pending).neg_()
            return y, pending, head

        self.check(f, remove=remove)

    @both_removals
    def test_graph_waits_before_it_reads(self, remove):
        def f(x):
            dist.all_reduce(x[1])
            return x + 1

        self.check(f, lambda: [numbers(4, 6) * self.rank], remove)
        graph = make_fx(functionalize(f, remove=remove))(numbers(4, 6)).graph
        (call,) = graph.find_nodes(
            op="call_function", target=torch.ops.c10d.allreduce_.default
        )
        wait = torch.ops._functionalize.wait_for_work.default
        later = [
            n.target for n in graph.nodes if n > call and hasattr(n.target, "namespace")
        ]
        self.assertIs(later[0], wait)

    @both_removals
    def test_receive_stays_asynchronous(self, remove):
        def f(x):
            received = torch.zeros(2, 6)
            work = dist.irecv(received[1], 1 - self.rank)
            dist.send(x, 1 - self.rank)
            work.wait()
            return received

        result = functionalize(f, remove=remove)(numbers(6) + self.rank)
        self.assertEqual(result[1], numbers(6) + 1 - self.rank)
        with self.assertRaisesRegex(RuntimeError, "tracing torch.distributed.recv"):
            make_fx(functionalize(f, remove=remove))(numbers(6))


instantiate_parametrized_tests(TestFunctionalizeWaits)


if __name__ == "__main__":
    run_tests()
