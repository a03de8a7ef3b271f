# Owner(s): ["module: aotdispatch"]

import torch
from functorch.compile import aot_function, nop
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import (
    check_against_eager,
    Unit,
    unit_tensor,
    UnitTensor,
    with_rule,
)


Renewing = with_rule(torch.ops.aten.neg, lambda t, unit: (t, Unit(5)))


class Adopting(UnitTensor):
    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        out = super().__torch_dispatch__(func, types, args, kwargs)
        if func is torch.ops.aten.mul_.Tensor:
            args[0].unit = args[1].unit
        return out


class TestOpaqueUntracedOutputs(TestCase):
    def test_result_with_a_new_object(self):
        with self.assertRaisesRegex(RuntimeError, "holds an opaque.* Unit"):
            aot_function(lambda x: -x, nop)(unit_tensor(cls=Renewing))

    def test_intermediate_with_a_new_object(self):
        def fn(x):
            return x + -x

        check_against_eager(fn, aot_function(fn, nop), unit_tensor(cls=Renewing))

    def test_input_that_gets_another_object(self):
        x, y = unit_tensor(cls=Adopting), unit_tensor(Unit(3), cls=Adopting)
        with self.assertRaisesRegex(RuntimeError, "replaces the opaque Unit"):
            aot_function(lambda x, y: x.mul_(y), nop)(x, y)

    def test_input_that_gets_its_own_object(self):
        def fn(x, y):
            return x.mul_(y) + 1

        x = unit_tensor(cls=Adopting)
        y = unit_tensor(x.unit, cls=Adopting)
        check_against_eager(fn, aot_function(fn, nop), x, y)

    def test_intermediate_that_gets_another_object(self):
        def fn(x, y):
            return x.clone().mul_(y)

        x, y = unit_tensor(cls=Adopting), unit_tensor(Unit(3), cls=Adopting)
        check_against_eager(fn, aot_function(fn, nop), x, y)


if __name__ == "__main__":
    run_tests()
