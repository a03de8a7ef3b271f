# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import (
    check_against_eager,
    empty_caches,
    unit_tensor,
)


class TestOpaqueFreezing(TestCase):
    @torch.no_grad()
    def test_parameter_with_an_opaque(self):
        # Only matrix products, for which Inductor needs no C++ compiler.
        module = torch.nn.Module()
        module.before = torch.nn.Parameter(torch.randn(32, 32))
        module.weight = torch.nn.Parameter(unit_tensor(shape=(32, 32)))
        module.after = torch.nn.Parameter(torch.randn(32, 32))

        def fn(x):
            return module.before @ x @ module.weight @ module.after

        with empty_caches(), torch._inductor.config.patch(freezing=True):
            check_against_eager(fn, torch.compile(fn), torch.randn(32, 32))


if __name__ == "__main__":
    run_tests()
