# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounter
from torch.testing._internal.opaque_tensor import (
    check_against_eager,
    Unit,
    unit_tensor,
    UnitTensor,
)


class TestOpaqueAttrGuards(TestCase):
    def compiles(self, fn, *calls, fullgraph=True):
        counter, counts = CompileCounter(), []
        compiled = torch.compile(fn, backend=counter, fullgraph=fullgraph)
        for args in calls:
            check_against_eager(fn, compiled, *args)
            counts.append(counter.frame_count)
        return counts

    def test_guard_fn(self):
        calls = [[unit_tensor(Unit(factor))] for factor in (2, 2, 3, 2)]
        self.assertEqual(self.compiles(lambda x: x.abs(), *calls), [1, 1, 2, 2])

    def test_nested(self):
        calls = [[UnitTensor(unit_tensor(Unit(f)), Unit())] for f in (2, 2, 3)]
        self.assertEqual(self.compiles(lambda x: x.abs(), *calls), [1, 1, 2])

    def test_sharing(self):
        a, b = Unit(), Unit()
        calls = [list(map(unit_tensor, us)) for us in ((a, b), (b, a), (a, a), (b, b))]
        self.assertEqual(self.compiles(lambda x, y: x + y, *calls), [1, 1, 2, 2])

    def test_unregistered_attribute(self):
        with self.assertRaisesRegex(RuntimeError, "__tensor_flatten__ .* range"):
            torch.compile(lambda x: x * 2, backend="eager")(unit_tensor(range(1)))


if __name__ == "__main__":
    run_tests()
