# Owner(s): ["module: aotdispatch"]

import torch
from torch._dynamo.test_case import run_tests
from torch.testing._internal.common_aliasing import AliasingTestCase


def fn(a, b):
    a.neg_()
    return b + 0


class TestUnmergeableInputs(AliasingTestCase):
    def test_other_dtype(self):
        self.check(fn, lambda x: (x, x.view(torch.int64)), uncompiled=1)

    def test_other_base(self):
        self.check(fn, lambda x: (x[:4], x.detach()), uncompiled=1)
        self.check(fn, lambda x: (x[:4], x.data[2:]), uncompiled=1)

    def test_detached_alias_of_what_requires_grad(self):
        def product(a, b):
            return a.neg_() * b

        self.check(product, lambda x: (x, x.detach()), uncompiled=1, requires_grad=True)

    def test_disjoint_inputs_with_other_bases_stay_compiled(self):
        self.check(fn, lambda x: (x[:4], x.data[4:]))


if __name__ == "__main__":
    run_tests()
