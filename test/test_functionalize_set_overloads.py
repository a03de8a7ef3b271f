# Owner(s): ["module: functorch"]

import math

import torch
from torch.func import functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


def numbers(*shape):
    return torch.arange(float(math.prod(shape))).view(shape).clone()


class TestFunctionalizeSetOverloads(TestCase):
    def check(self, f, make_inputs=lambda: [numbers(4, 6)], remove="mutations"):
        def run(fn):
            inputs = make_inputs()
            storages = [t.untyped_storage() for t in inputs]
            outputs = fn(*inputs)
            return outputs, inputs, [torch.empty(0).set_(s) for s in storages]

        expected = run(f)
        functional = functionalize(f, remove=remove)
        for fn in (functional, make_fx(functional)(*make_inputs())):
            self.assertEqual(run(fn), expected, exact_stride=remove == "mutations")

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_set_to_nothing_leaves_aliases_alone(self, remove):
        def f(x):
            row, flat = x[1], x.view(-1)
            x.neg_()
            return row.set_(), x.set_(), flat + 1

        self.check(f, remove=remove)

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_resize_as_keeps_aliasing(self, remove):
        def f(x):
            y = x + 1
            return y, y[1].resize_as_(x[:2, :4]).neg_()

        self.check(f, remove=remove)

    def test_resize_as_preserves_format(self):
        def f(x):
            like = x.view(2, 3, 2, 2).to(memory_format=torch.channels_last)
            return (x + 1).resize_as_(like, memory_format=torch.preserve_format)

        self.check(f)

    def test_raw_storage_is_refused(self):
        captured = numbers(3)
        for f in [
            lambda x: x.clone().set_(x.untyped_storage()),
            lambda x: x.clone().set_(x.untyped_storage(), 1, (2,), (1,)),
            lambda x: x.clone().set_(captured.untyped_storage()),
            lambda x: captured.set_(x.untyped_storage()),
        ]:
            with self.assertRaisesRegex(RuntimeError, "with a storage"):
                functionalize(f)(numbers(3))

    def test_raw_storage_outside_the_transform(self):
        x = torch._to_functional_tensor(numbers(6))
        y = x.clone().set_(x.untyped_storage(), 2, (2,), (2,))
        value = torch._from_functional_tensor(y)
        self.assertNotEqual(value.untyped_storage().data_ptr(), 0)
        y.zero_()
        torch._sync(x)
        self.assertEqual(torch._from_functional_tensor(x).tolist(), [0, 1, 0, 3, 0, 5])


instantiate_parametrized_tests(TestFunctionalizeSetOverloads)


if __name__ == "__main__":
    run_tests()
