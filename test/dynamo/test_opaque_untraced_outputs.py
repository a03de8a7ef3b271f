# Owner(s): ["module: aotdispatch"]

import torch
from functorch.compile import aot_function, nop
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import (
    check_against_eager,
    Unit,
    unit_tensor,
    with_rule,
)


Renewing = with_rule(torch.ops.aten.neg, lambda t, unit: (t, Unit(5)))


class TestOpaqueUntracedOutputs(TestCase):
    def test_result_with_a_new_object(self):
        with self.assertRaisesRegex(RuntimeError, "holds an opaque.* Unit"):
            aot_function(lambda x: -x, nop)(unit_tensor(cls=Renewing))

    def test_intermediate_with_a_new_object(self):
        def fn(x):
            return x + -x

        check_against_eager(fn, aot_function(fn, nop), unit_tensor(cls=Renewing))


if __name__ == "__main__":
    run_tests()
