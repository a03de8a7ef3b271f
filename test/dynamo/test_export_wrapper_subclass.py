# Owner(s): ["oncall: export"]
import torch
from torch.export import Dim, export
from torch.testing._internal.common_utils import run_tests, TestCase
from torch.testing._internal.two_tensor import TwoTensor


def two(*shape):
    return TwoTensor(torch.randn(shape), torch.randn(shape))


class Model(torch.nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn
        self.weight = torch.nn.Parameter(two(4))
        self.bias = torch.nn.Buffer(TwoTensor(two(4), two(4)))

    def forward(self, x):
        return self.fn(self, x)


class TestExportWrapperSubclass(TestCase):
    def assertSame(self, got, want):
        self.assertIs(type(got), type(want))
        if isinstance(want, TwoTensor):
            self.assertSame(got.a, want.a)
            self.assertSame(got.b, want.b)
        else:
            self.assertEqual(got, want)

    def test_parameter_and_nested_buffer(self):
        model = Model(lambda m, x: (m.weight * x).sin() + m.bias)
        program = export(model, (torch.randn(3, 4),), strict=False)
        x = torch.randn(3, 4)
        self.assertSame(program.module()(x), model(x))

    def test_input(self):
        model = Model(lambda m, x: x.cos() * m.weight)
        program = export(model, (two(3, 4),), strict=False)
        x = two(3, 4)
        self.assertSame(program.module()(x), model(x))

    def test_input_with_dynamic_dimension(self):
        model = Model(lambda m, x: x.cos() * m.weight)
        shapes = ({0: Dim("rows")},)
        program = export(model, (two(3, 4),), dynamic_shapes=shapes, strict=False)
        x = two(6, 4)
        self.assertSame(program.module()(x), model(x))

    def test_reading_an_inner_tensor_is_refused(self):
        model = Model(lambda m, x: m.weight.a * x)
        with self.assertRaisesRegex(RuntimeError, "inner tensors of TwoTensor"):
            export(model, (torch.randn(4),), strict=False)

    def test_returning_a_new_instance_is_refused(self):
        model = Model(lambda m, x: TwoTensor(x + 1, x + 2))
        with self.assertRaisesRegex(RuntimeError, "constructs an instance"):
            export(model, (torch.randn(4),), strict=False)


if __name__ == "__main__":
    run_tests()
