# Owner(s): ["module: functorch"]

import math

import torch
from torch.func import functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


def numbers(*shape):
    return torch.arange(float(math.prod(shape))).view(shape).clone()


class TestFunctionalizeSetInput(TestCase):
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

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_earlier_write_reaches_the_old_storage(self, remove):
        def f(x):
            x[0].neg_()
            return x.set_(x[1:] * 2).add_(1)

        self.check(f, remove=remove)

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_old_aliases_stay_writable(self, remove):
        def f(x):
            row = x[1]
            x.set_(x * 2)
            return row.neg_()

        self.check(f, remove=remove)

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_own_view(self, remove):
        self.check(lambda x: x.set_(x.t()[1:]).neg_(), remove=remove)

    def test_grown_then_set(self):
        self.check(lambda x: x.resize_(30).fill_(3).set_(x[:4] + 1))

    def test_swap(self):
        def f(x, y):
            old = x.new_empty(0).set_(x)
            x.set_(y)
            y.set_(old)
            return old

        self.check(f, lambda: [numbers(4, 6), -numbers(5)])

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_aliases_the_other_input(self, remove):
        f = functionalize(lambda x, y: x.set_(y[1]).neg_(), remove=remove)
        for fn in (f, make_fx(f)(numbers(2), numbers(4, 6))):
            x, y = numbers(2), numbers(4, 6)
            fn(x, y)
            self.assertTrue(x.is_set_to(y[1]))
            self.assertEqual(x, -numbers(4, 6)[1])


instantiate_parametrized_tests(TestFunctionalizeSetInput)


if __name__ == "__main__":
    run_tests()
