# Owner(s): ["module: functorch"]


import torch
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


class TestFunctionalizeOutResize(FunctionalizeTestCase):
    @both_removals
    @parametrize("rows", [2, 4, 7])
    def test_emptied_buffer(self, rows, remove):
        def f(x, out):
            return torch.add(x, 1, out=out.resize_(0))

        self.check(f, lambda: [numbers(rows, 6), -numbers(4, 6)], remove)

    def test_strides_of_the_result(self):
        self.check(lambda x: torch.neg(x.t(), out=x.clone().resize_(0)).resize_(5))

    @both_removals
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
