# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import (
    assert_same,
    Unit,
    unit_tensor,
    UnitTensor,
)


class TestOpaqueView(TestCase):
    def check(self, view):
        compiled = torch.compile(lambda x: x.abs(), backend="aot_eager", fullgraph=True)
        assert_same(compiled(view), view.abs())

    def test_view_with_its_own_opaque(self):
        view = unit_tensor(Unit(2))[1:]
        view.unit = Unit(5)
        self.check(view)

    def test_nested_view_with_its_own_opaque(self):
        view = UnitTensor(unit_tensor(Unit(2)), Unit())[1:]
        view.elem.unit = Unit(5)
        self.check(view)


if __name__ == "__main__":
    run_tests()
