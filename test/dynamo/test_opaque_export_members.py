# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import assert_same, Unit, unit_tensor


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(unit_tensor())

    def forward(self, x):
        return (x * self.weight).abs() + x.unit.offset + self.weight.unit.shifted()


class TestOpaqueExportMembers(TestCase):
    def setUp(self):
        super().setUp()
        self.model = Model()
        program = torch.export.export(self.model, (unit_tensor(),), strict=False)
        self.exported = program.module()

    def test_only_an_input_that_changes_a_constant_is_refused(self):
        # abs reads the factor too, but does so in __torch_dispatch__.
        x = unit_tensor(Unit(factor=3))
        assert_same(self.exported(x), self.model(x))
        with self.assertRaisesRegex(RuntimeError, "Unit of input 0 has offset=1"):
            self.exported(unit_tensor(Unit(offset=1)))

    def test_only_a_mutation_that_changes_a_constant_is_refused(self):
        x, unit = unit_tensor(), self.exported.weight.unit
        unit.secret = 8
        assert_same(self.exported(x), self.model(x))
        unit.offset = 1
        with self.assertRaisesRegex(RuntimeError, "Unit of weight has offset=1"):
            self.exported(x)


if __name__ == "__main__":
    run_tests()
