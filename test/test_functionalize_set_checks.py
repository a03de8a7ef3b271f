# Owner(s): ["module: functorch"]


import torch
from torch.func import functionalize
from torch.testing._internal.common_functionalize import numbers
from torch.testing._internal.common_utils import run_tests, TestCase


class TestFunctionalizeSetChecks(TestCase):
    def test_other_device(self):
        with self.assertRaisesRegex(RuntimeError, "on device meta"):
            functionalize(lambda x: x.clone().set_(x.to("meta")))(numbers(3))

    def test_other_dtype(self):
        f = functionalize(lambda x: torch.ops.aten.set_.source_Tensor(x.int(), x))
        with self.assertRaisesRegex(RuntimeError, "differ in dtype"):
            f(numbers(3))

    def test_conjugate(self):
        with self.assertRaisesRegex(RuntimeError, "conjugate"):
            functionalize(lambda x: x.clone().set_(x.conj()))(numbers(3) * 1j)
        f = functionalize(lambda x: x.conj().set_((x * 2).conj()))
        self.assertEqual(f(numbers(3) * 1j), numbers(3) * -2j)


if __name__ == "__main__":
    run_tests()
