# Owner(s): ["module: dynamo"]
import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounter
from torch.testing._internal.two_tensor import TwoTensor


class Halting(TwoTensor):
    def __init__(self, a, b, *args):
        self.a = a
        torch._dynamo.graph_break()
        self.b = b


@torch._dynamo.disable(recursive=False)
def construct(a, b):
    return Halting(a, b)


class TestUnfinishedInit(TestCase):
    def test_init_as_a_frame(self):
        counter = CompileCounter()

        @torch.compile(backend=counter)
        def fn(x):
            return construct(x + 1, x + 2)

        x = torch.randn(3)
        out = fn(x)
        self.assertIs(type(out), Halting)
        self.assertEqual((out.a, out.b), (x + 1, x + 2))
        self.assertGreater(counter.frame_count, 0)


if __name__ == "__main__":
    run_tests()
