# Owner(s): ["module: functorch"]


import torch
from torch.func import functionalize
from torch.testing._internal.common_functionalize import numbers
from torch.testing._internal.common_utils import run_tests, TestCase


class TestFunctionalizeCaptured(TestCase):
    def assertUserError(self, f):
        with self.assertRaisesRegex(RuntimeError, "mutating a non-functional") as error:
            functionalize(f)(numbers(3))
        self.assertNotIn("INTERNAL ASSERT", str(error.exception))

    def test_wrapped_source(self):
        captured = numbers(3)
        self.assertUserError(captured.add_)
        self.assertUserError(lambda x: torch.neg(x, out=captured))
        self.assertUserError(lambda x: torch._foreach_add_([x, captured], 1))
        self.assertEqual(captured, numbers(3))

    def test_storage_operators(self):
        captured = numbers(4)
        for method in (captured.resize_as_, captured.set_):
            with self.assertRaisesRegex(RuntimeError, "mutating a non-functional"):
                functionalize(method)(numbers(3))
        self.assertEqual(captured, numbers(4))

    def test_plain_source(self):
        captured = numbers(3)
        functionalize(lambda x: captured.add_(1))(numbers(3))
        self.assertEqual(captured, numbers(3) + 1)


if __name__ == "__main__":
    run_tests()
