# Owner(s): ["oncall: export"]
import torch
from torch._functorch._aot_autograd.subclass_parametrization import (
    unwrap_tensor_subclass_parameters,
)
from torch.testing._internal.common_utils import run_tests, TestCase
from torch.testing._internal.opaque_tensor import assert_same, Unit, unit_tensor


class Model(torch.nn.Module):
    def __init__(self, finish=lambda out: out):
        super().__init__()
        self.weight = torch.nn.Parameter(unit_tensor(Unit(3)))
        self.finish = finish

    def forward(self, x):
        return self.finish((x * self.weight).abs())


class TestOpaqueExport(TestCase):
    def check(self, model, make_input, strict=False):
        program = torch.export.export(model, (make_input(),), strict=strict)
        x = make_input()
        assert_same(program.module()(x), model(x))

    def test_parameter(self):
        self.check(Model(), lambda: torch.randn(3, 4))

    def test_input(self):
        self.check(Model(), unit_tensor)

    def test_strict(self):
        self.check(Model(), unit_tensor, strict=True)

    def test_unwrapped_parameter(self):
        model = unwrap_tensor_subclass_parameters(Model(lambda out: out.elem))
        self.check(model, lambda: torch.randn(3, 4))


if __name__ == "__main__":
    run_tests()
