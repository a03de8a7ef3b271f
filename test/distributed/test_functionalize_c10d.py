# Owner(s): ["oncall: distributed"]


import torch
import torch.distributed as dist
from torch.func import functionalize
from torch.testing._internal.common_functionalize import both_removals, numbers
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    run_tests,
    TestCase,
)


class TestFunctionalizeC10d(TestCase):
    def setUp(self):
        super().setUp()
        if not dist.is_available() or not dist.is_gloo_available():
            self.skipTest("needs Gloo")
        options = dist.ProcessGroupGloo._Options()
        options._devices = [dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
        store = dist.HashStore()
        self.group = dist.ProcessGroup(store, 0, 1)
        gloo = dist.ProcessGroup.BackendType.GLOO
        backend = dist.ProcessGroupGloo(store, 0, 1, options)
        self.group._register_backend(torch.device("cpu"), gloo, backend)

    @both_removals
    def test_gather_into_view(self, remove):
        def f(x):
            self.group._allgather_base(x[1], x[0] * 2).wait()
            return x + 1

        expected = f(numbers(4, 6))
        x = numbers(4, 6)
        self.assertEqual(functionalize(f, remove=remove)(x), expected)
        self.assertEqual(x + 1, expected)

    @both_removals
    def test_gather_into_list(self, remove):
        def f(x):
            y = x + 1
            self.group.allgather([[y[2]]], [y[0]]).wait()
            return y

        self.assertEqual(
            functionalize(f, remove=remove)(numbers(4, 6)), f(numbers(4, 6))
        )


instantiate_parametrized_tests(TestFunctionalizeC10d)


if __name__ == "__main__":
    run_tests()
