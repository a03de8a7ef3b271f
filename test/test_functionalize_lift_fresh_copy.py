# Owner(s): ["module: functorch"]


import torch
from torch.testing._internal.common_functionalize import FunctionalizeTestCase
from torch.testing._internal.common_utils import run_tests


class TestFunctionalizeLiftFreshCopy(FunctionalizeTestCase):
    def test_result_is_contiguous(self):
        self.check(lambda x: torch.ops.aten.lift_fresh_copy(x.t()).add_(1))


if __name__ == "__main__":
    run_tests()
