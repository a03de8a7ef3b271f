# Owner(s): ["module: functionalization"]

import torch
from torch._dynamo.test_case import run_tests
from torch._subclasses.functional_tensor import (
    dispatch_functionalize,
    FunctionalTensorMode,
)
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_aliasing import AliasingTestCase


class TestUnfold(AliasingTestCase):
    def test_gaps_between_and_after_the_windows(self):
        def fn(x):
            y, z = x.clone(), x.clone()
            y.unfold(0, 2, 3).neg_()
            z.unfold(0, 3, 3).mul_(2)
            x.unfold(-1, 1, 5).zero_()
            return y, z

        for grad in (False, True):
            self.check(fn, lambda x: [x[:8]], requires_grad=grad)

    def test_write_through_a_view_of_nested_windows(self):
        def fn(x):
            patches = x.view(4, 6).unfold(0, 1, 2).unfold(1, 2, 3)
            x.add_(1)
            patches[1].transpose(0, 1).neg_()
            return patches + 0

        self.check(fn, lambda x: [x])

    def test_source_is_reshaped_in_place_afterwards(self):
        def fn(x):
            y = x.view(4, 6) * 2
            windows = y.unfold(1, 2, 3)
            y.t_()
            windows.neg_()
            return y

        self.check(fn, lambda x: [x])

    def test_write_to_a_copy_of_the_windows_is_not_one_to_their_source(self):
        def fn(x):
            return x.unfold(0, 2, 3).reshape(-1).neg_()

        graph = make_fx(dispatch_functionalize(fn, FunctionalTensorMode()))(
            torch.ones(8)
        )
        self.assertNotIn("where", graph.code)


if __name__ == "__main__":
    run_tests()
