# Owner(s): ["module: functorch"]

import torch
from torch.func import grad, vmap
from torch.testing._internal.common_functionalize import numbers
from torch.testing._internal.common_utils import run_tests, TestCase


class TestFunctionalizeKernels(TestCase):
    """What the C++ kernels do for others than torch.func.functionalize."""

    def test_set_to_self(self):
        x = torch._to_functional_tensor(numbers(3))
        x.set_(x).add_(1)
        self.assertEqual(torch._from_functional_tensor(x), numbers(3) + 1)

    def test_set_with_offset(self):
        x = torch._to_functional_tensor(numbers(6))
        x.clone().set_(x, 2, (2,), (2,)).zero_()
        torch._sync(x)
        self.assertEqual(torch._from_functional_tensor(x).tolist(), [0, 1, 0, 3, 0, 5])

    def test_set_to_storage(self):
        x = torch._to_functional_tensor(numbers(6))
        y = x.clone().set_(x.untyped_storage(), 2, (2,), (2,))
        value = torch._from_functional_tensor(y)
        self.assertNotEqual(value.untyped_storage().data_ptr(), 0)
        y.zero_()
        torch._sync(x)
        self.assertEqual(torch._from_functional_tensor(x).tolist(), [0, 1, 0, 3, 0, 5])

    def test_other_transforms_refuse_dicts(self):
        with torch.library._scoped_library("dicts", "FRAGMENT") as lib:
            lib.define("take(Dict(str, Tensor) d) -> Tensor")
            lib.impl("take", lambda d: d["k"].sum(), "CompositeExplicitAutograd")
            lib.define("give(Tensor x) -> Dict(str, Tensor)")
            lib.impl("give", lambda x: {"k": x.sum()}, "CompositeExplicitAutograd")
            for f in [
                grad(lambda x: torch.ops.dicts.take({"k": x})),
                vmap(lambda x: torch.ops.dicts.take({"k": x})),
                grad(lambda x: torch.ops.dicts.give(x)["k"]),
            ]:
                with self.assertRaisesRegex(RuntimeError, "takes or returns a dict"):
                    f(numbers(3))


if __name__ == "__main__":
    run_tests()
