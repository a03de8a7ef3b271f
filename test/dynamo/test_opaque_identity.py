# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import (
    assert_same,
    count_compiles,
    Unit,
    unit_tensor,
    with_rule,
)


aten = torch.ops.aten

# A sum across two units costs one.
Tolled = with_rule(aten.add, lambda t, a, *b: (t - sum(u is not a for u in b), a))


class TestOpaqueIdentity(TestCase):
    def test_is_between_attributes(self):
        unit = Unit()
        calls = [
            [unit_tensor(u, cls=Tolled, requires_grad=True) for u in (unit, other)]
            for other in (unit, Unit())
        ]
        self.assertEqual(count_compiles(lambda x, y: x * y + y, *calls), [1, 2])

    def test_is_between_an_argument_and_an_attribute(self):
        x = unit_tensor(cls=Tolled)
        counts = count_compiles(
            lambda x, unit: Tolled(x.elem.cos(), unit) + x, (x, x.unit), (x, Unit())
        )
        self.assertEqual(counts, [1, 2])

    def test_member_changed_between_compilations(self):
        compiled = torch.compile(torch.abs, backend="aot_eager")
        x = unit_tensor()
        for x.unit.factor in (2, 3):
            assert_same(compiled(x), x.abs())


if __name__ == "__main__":
    run_tests()
