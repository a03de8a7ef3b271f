# Owner(s): ["module: dynamo"]

import torch
from torch.testing._internal.common_utils import run_tests, TestCase
from torch.testing._internal.opaque_tensor import assert_same, unit_tensor, UnitTensor
from torch.utils._python_dispatch import transform_subclass


class TestOpaqueSubclassAttrs(TestCase):
    def test_transform_subclass(self):
        x = unit_tensor()
        doubled = transform_subclass(x, lambda _, t: t * 2)
        assert_same(doubled, UnitTensor(x.elem * 2, x.unit))

    def test_mark_dynamic(self):
        x = unit_tensor()
        torch._dynamo.mark_dynamic(x, 0)
        self.assertEqual(x.elem._dynamo_dynamic_indices, {0})

    def test_other_attributes_are_refused(self):
        with self.assertRaisesRegex(RuntimeError, "'unit'.* range.*reference-type"):
            transform_subclass(unit_tensor(range(1)), lambda _, t: t)


if __name__ == "__main__":
    run_tests()
