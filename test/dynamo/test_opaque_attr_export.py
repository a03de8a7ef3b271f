# Owner(s): ["oncall: export"]
import torch
from torch.testing._internal.common_utils import run_tests, TestCase
from torch.testing._internal.opaque_tensor import assert_same, Unit, unit_tensor


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(unit_tensor(Unit(3)))

    def forward(self, x):
        return (x * self.weight).abs() + self.weight.unit.squared()


class TestOpaqueExport(TestCase):
    def check(self, make_input):
        model = Model()
        program = torch.export.export(model, (make_input(),), strict=False)
        x = make_input()
        assert_same(program.module()(x), model(x))

    def test_parameter(self):
        self.check(lambda: torch.randn(3, 4))

    def test_input(self):
        self.check(unit_tensor)


if __name__ == "__main__":
    run_tests()
