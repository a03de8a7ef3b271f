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


class TestFunctionalizeOutResize(TestCase):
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
    @parametrize("rows", [2, 4, 7])
    def test_emptied_buffer(self, rows, remove):
        def f(x, out):
            return torch.add(x, 1, out=out.resize_(0))

        self.check(f, lambda: [numbers(rows, 6), -numbers(4, 6)], remove)

    def test_strides_of_the_result(self):
        self.check(lambda x: torch.neg(x.t(), out=x.clone().resize_(0)).resize_(5))

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_aliases_see_the_result(self, remove):
        def f(x):
            y = x + 1
            row = y[1]
            torch.neg(x[:2, :4], out=y)
            return y, row

        self.check(f, remove=remove)


instantiate_parametrized_tests(TestFunctionalizeOutResize)


if __name__ == "__main__":
    run_tests()
