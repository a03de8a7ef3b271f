# Owner(s): ["module: __torch_function__"]

import torch
import torch.nn.functional as F
from torch.overrides import BaseTorchFunctionMode
from torch.testing._internal.common_utils import run_tests, TestCase


class TestArgumentsAreForwarded(TestCase):
    def test_l1_loss_weight(self):
        x, y, weight = torch.arange(3.0), torch.zeros(3), torch.tensor([0.0, 0, 1])
        with BaseTorchFunctionMode():
            actual = F.l1_loss(x, y, weight=weight)
        self.assertEqual(actual, F.l1_loss(x, y, weight=weight))

    def test_chain_matmul_out(self):
        x, out = torch.eye(2) * 2, torch.zeros(2, 2)
        with BaseTorchFunctionMode():
            torch.chain_matmul(x, x, out=out)
        self.assertEqual(out, x * 2)

    def test_dim_order_ambiguity_check(self):
        x = torch.empty(1, 1, 2, 2)
        with BaseTorchFunctionMode():
            with self.assertRaisesRegex(RuntimeError, "unique dim order"):
                x.dim_order(ambiguity_check=True)


if __name__ == "__main__":
    run_tests()
