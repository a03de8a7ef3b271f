# Owner(s): ["module: nn"]
import torch
from torch._functorch._aot_autograd.subclass_parametrization import (
    unwrap_tensor_subclass_parameters,
)
from torch.nn.utils import parametrize
from torch.testing._internal.common_utils import run_tests, TestCase
from torch.testing._internal.opaque_tensor import (
    assert_same,
    copy_leaf,
    Unit,
    unit_tensor,
    UnitTensor,
)


class Split(torch.nn.Module):
    def forward(self, elem, unit):
        return UnitTensor(elem, unit)

    def right_inverse(self, weight):
        return weight.elem, weight.unit


def holding(weight):
    module = torch.nn.Module()
    module.weight = torch.nn.Parameter(copy_leaf(weight))
    return module


class TestOpaqueParametrize(TestCase):
    def test_register_assign_and_remove(self):
        first, second = unit_tensor(), unit_tensor()
        module = parametrize.register_parametrization(holding(first), "weight", Split())
        assert_same(module.weight, first)
        self.assertEqual(len(module.state_dict()), 1)
        module.weight = second
        assert_same(module.weight, second)
        parametrize.remove_parametrizations(module, "weight")
        assert_same(module.weight, second)

    def test_assignment_needs_an_opaque(self):
        module = holding(unit_tensor())
        parametrize.register_parametrization(module, "weight", Split())
        with self.assertRaisesRegex(ValueError, "element 1"):
            module.weight = unit_tensor("metres")

    def test_unwrap_nested_parameter(self):
        weight = UnitTensor(unit_tensor(), Unit())
        module = unwrap_tensor_subclass_parameters(holding(weight))
        self.assertEqual([type(p) for p in module.parameters()], [torch.nn.Parameter])
        assert_same(module.weight, weight)


if __name__ == "__main__":
    run_tests()
