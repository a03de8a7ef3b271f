# Owner(s): ["module: aotdispatch"]

import torch
from torch._dynamo.test_case import run_tests
from torch.testing._internal.common_aliasing import AliasingTestCase


class TestMergedInputTangents(AliasingTestCase):
    def test_two_merged_inputs_are_written(self):
        def fn(a, b):
            a.neg_()
            b.mul_(3)
            return a * b

        self.check(fn, lambda x: (x[:4], x[2:6]), requires_grad=True)

    def test_merged_inputs_are_written_without_grad(self):
        def fn(a, b):
            with torch.no_grad():
                a.neg_()
                b.mul_(3)
            return a * b

        self.check(fn, lambda x: (x[:4], x[2:6]), requires_grad=True)


if __name__ == "__main__":
    run_tests()
