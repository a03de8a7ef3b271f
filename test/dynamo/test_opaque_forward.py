# Owner(s): ["module: dynamo"]
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing._internal.opaque_tensor import (
    check_against_eager,
    Unit,
    unit_tensor,
    UnitTensor,
)


class TestOpaqueForward(TestCase):
    def check(self, fn, *calls, compiles=1, **options):
        counter = CompileCounterWithBackend("aot_eager")
        compiled = torch.compile(fn, backend=counter, **options)
        for args in calls:
            outs = check_against_eager(fn, compiled, *args)
        self.assertEqual(counter.frame_count, compiles)
        return outs

    def test_opaque_has_a_position(self):
        seen = []

        def compiler(gm, example_inputs):
            seen.extend(example_inputs)
            return gm

        torch.compile(lambda x: x + 1, backend=aot_autograd(fw_compiler=compiler))(
            unit_tensor()
        )
        self.assertEqual([isinstance(arg, Unit) for arg in seen], [True, False])

    def test_nested_with_dynamic_shapes(self):
        calls = [
            [UnitTensor(unit_tensor(Unit(3), shape=(rows, 4)), Unit())]
            for rows in (3, 5)
        ]
        self.check(lambda x: torch.cat([x, x.abs()]), *calls, dynamic=True)

    def test_mutation_and_aliasing(self):
        def fn(x, y):
            x.mul_(2)
            return y.t(), x, y + x

        calls = [(unit_tensor(), unit_tensor()) for _ in range(2)]
        view, same, _ = self.check(fn, *calls)
        x, y = calls[-1]
        self.assertIs(same, x)
        y.zero_()
        self.assertEqual(view.elem, torch.zeros(4, 3))

    def test_graph_break(self):
        def fn(t, unit):
            x = UnitTensor(t + 1, unit)
            torch._dynamo.graph_break()
            return x.abs()

        self.check(fn, *[(torch.randn(3), Unit()) for _ in range(2)], compiles=2)


if __name__ == "__main__":
    run_tests()
