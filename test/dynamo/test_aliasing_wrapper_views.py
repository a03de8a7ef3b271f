# Owner(s): ["module: aotdispatch"]

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.two_tensor import TwoTensor


class TestViewsOfWrapperInputs(TestCase):
    def test_input_that_does_not_start_its_storage(self):
        compiled = torch.compile(lambda t: (t[1:3], t + 1), backend="aot_eager")
        whole = TwoTensor(torch.arange(8.0), -torch.arange(8.0))
        for start in (2, 0, 4):
            view = compiled(whole[start : start + 4])[0]
            self.assertEqual(view.a.tolist(), [start + 1, start + 2])
            self.assertEqual(view.b.tolist(), [-start - 1, -start - 2])


if __name__ == "__main__":
    run_tests()
