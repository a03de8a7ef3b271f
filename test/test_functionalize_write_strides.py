# Owner(s): ["module: functorch"]


import torch
from torch.func import functionalize, grad, vmap
from torch.testing._internal.common_functionalize import FunctionalizeTestCase, numbers
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)


class TestFunctionalizeWriteStrides(FunctionalizeTestCase):
    def test_transposed_view(self):
        def f(x):
            y = x + 1
            y.t().tril_()
            return y, y.double()

        self.check(f)

    def test_channels_last(self):
        def f(x):
            y = x.view(2, 3, 2, 2).to(memory_format=torch.channels_last)
            return y.cumsum_(1)

        self.check(f)

    @parametrize("view", ["view", "_unsafe_view"])
    def test_reshaping_view_can_be_undone(self, view):
        def f(x):
            y = getattr(torch.ops.aten, view)(x + 1, [3, 8])
            y.t().cumsum_(0)
            return y

        self.check(f)

    def test_under_grad_and_vmap(self):
        def f(x):
            y = x * x
            y.t().cumsum_(0)
            return y.view(-1)[:9].sum()

        xs = numbers(2, 4, 6)
        expected = torch.stack([grad(f)(x) for x in xs])
        self.assertEqual(vmap(grad(functionalize(f)))(xs), expected)


instantiate_parametrized_tests(TestFunctionalizeWriteStrides)


if __name__ == "__main__":
    run_tests()
