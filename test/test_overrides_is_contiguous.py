# Owner(s): ["module: __torch_function__"]

import sys

import torch
from torch.testing._internal.common_utils import run_tests, TestCase


class TestIsContiguous(TestCase):
    def test_type_does_not_leak(self):
        class Sub(torch.Tensor):
            pass

        tensor = torch.ones(1).as_subclass(Sub)
        before = sys.getrefcount(Sub)
        for _ in range(10):
            tensor.is_contiguous()
        self.assertEqual(sys.getrefcount(Sub), before)


if __name__ == "__main__":
    run_tests()
