# Owner(s): ["module: functorch"]

import math

import torch
from torch.func import functionalize, grad, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


def numbers(*shape):
    return torch.arange(float(math.prod(shape))).view(shape).clone()


class TestFunctionalizeWriteStrides(TestCase):
    def check(self, f, make_inputs=lambda: [numbers(4, 6)], remove="mutations"):
        def run(fn):
            inputs = make_inputs()
            storages = [t.untyped_storage() for t in inputs]
            outputs = fn(*inputs)
            return outputs, inputs, [torch.empty(0).set_(s) for s in storages]

        expected = run(f)
        functional = functionalize(f, remove=remove)
        for fn in (functional, make_fx(functional)(*make_inputs())):
            self.assertEqual(run(fn), expected, exact_stride=remove == "mutations")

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
