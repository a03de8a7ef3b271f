# Owner(s): ["module: dynamo"]

import torch
import torch._functorch.config
from torch._dynamo.test_case import run_tests, TestCase


class Shifted(torch.Tensor):
    """Has a __torch_function__, and no __torch_dispatch__."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs or {})
        return result + 1 if func is torch.mul else result


class TestFunctionOnlySubclass(TestCase):
    @torch._functorch.config.patch(check_custom_op_aliasing=True)
    def test_first_call_with_the_aliasing_check(self):
        square = torch.compile(
            lambda x: torch.mul(x, x), backend="aot_eager", fullgraph=True
        )
        x = torch.arange(3.0)
        result = square(x.as_subclass(Shifted))
        self.assertEqual(result.tolist(), [1, 2, 5])


if __name__ == "__main__":
    run_tests()
