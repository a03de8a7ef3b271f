# Owner(s): ["module: functorch"]

import math

import torch
from torch.func import functionalize
from torch.testing._internal.common_utils import run_tests, TestCase


def numbers(*shape):
    return torch.arange(float(math.prod(shape))).view(shape).clone()


class TestFunctionalizeSetChecks(TestCase):
    def test_self(self):
        x = torch._to_functional_tensor(numbers(3))
        x.set_(x).add_(1)
        self.assertEqual(torch._from_functional_tensor(x), numbers(3) + 1)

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


if __name__ == "__main__":
    run_tests()
