# Owner(s): ["module: functorch"]

import math

import torch
from torch.func import functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import run_tests, TestCase


def numbers(*shape):
    return torch.arange(float(math.prod(shape))).view(shape).clone()


class TestFunctionalizeLiftFreshCopy(TestCase):
    def check(self, f, make_inputs=lambda: [numbers(4, 6)], remove="mutations"):
        def run(fn):
            inputs = make_inputs()
            storages = [t.untyped_storage() for t in inputs]
            outputs = fn(*inputs)
            return outputs, inputs, [torch.empty(0).set_(s) for s in storages]

        expected = run(f)
        functional = functionalize(f, remove=remove)
        for fn in (functional, make_fx(functional)(*make_inputs())):
            self.assertEqual(run(fn), expected, exact_stride=remove == "mutations")

    def test_result_is_contiguous(self):
        self.check(lambda x: torch.ops.aten.lift_fresh_copy(x.t()).add_(1))


if __name__ == "__main__":
    run_tests()
