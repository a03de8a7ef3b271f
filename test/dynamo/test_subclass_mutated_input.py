# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.two_tensor import TwoTensor


class TestSubclassMutatedInput(TestCase):
    def test_backward_sees_the_old_value(self):
        def fn(x, y):
            return x.mul_(y).sin()

        x, y = (
            TwoTensor(torch.randn(3), torch.randn(3)).requires_grad_() for _ in range(2)
        )
        got, want = (
            torch.autograd.grad(f(x.clone(), y).sum(), (x, y))
            for f in (torch.compile(fn, backend="aot_eager", fullgraph=True), fn)
        )
        self.assertEqual([(g.a, g.b) for g in got], [(g.a, g.b) for g in want])


if __name__ == "__main__":
    run_tests()
