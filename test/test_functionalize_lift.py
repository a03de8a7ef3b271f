# Owner(s): ["module: functorch"]


import torch
from torch.testing._internal.common_functionalize import (
    both_removals,
    FunctionalizeTestCase,
)
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    run_tests,
)


class TestFunctionalizeLift(FunctionalizeTestCase):
    @both_removals
    def test_wrapped_argument_is_aliased(self, remove):
        def f(x):
            y = x * 2
            y[1].neg_()
            torch.ops.aten.lift(y).add_(1)
            return y

        self.check(f, remove=remove)


instantiate_parametrized_tests(TestFunctionalizeLift)


if __name__ == "__main__":
    run_tests()
