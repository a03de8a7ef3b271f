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


class TestFunctionalizeInputGeometry(TestCase):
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
    def test_write_then_shrink(self, remove):
        self.check(lambda x: x.neg_().resize_(5) + 1, remove=remove)

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_transpose_square(self, remove):
        self.check(lambda x: x.t_() + 1, lambda: [numbers(3, 3)], remove)

    def test_memory_format(self):
        layout = torch.channels_last
        self.check(lambda x: x.resize_(2, 3, 2, 2, memory_format=layout).neg_())
        self.check(lambda x: x.resize_(3, 3, 2, 2, memory_format=layout).fill_(2))

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_slice_grows_into_its_storage(self, remove):
        def f(x):
            x.resize_(5)
            return x.resize_(2, 4).neg_()

        if remove == "mutations":
            self.check(f, lambda: [numbers(12)[2:5]])
        self.check(lambda x: x.resize_(2, 4).neg_(), lambda: [numbers(12)[2:5]], remove)

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_strided_input(self, remove):
        self.check(lambda x: x.resize_(3).neg_(), lambda: [numbers(4, 6)[:, 1]], remove)

    def test_memory_that_a_write_has_dropped(self):
        f = functionalize(lambda x: x.neg_().resize_(5))
        with self.assertRaisesRegex(RuntimeError, "no longer has that memory"):
            f(numbers(12)[2:5])

    def test_keyword_argument(self):
        x = numbers(4, 6)
        functionalize(lambda *, x: x.neg_().resize_(2))(x=x)
        self.assertEqual(x.size(), (2,))
        self.assertEqual(x.resize_(4, 6), -numbers(4, 6))

    def test_output_keeps_its_geometry(self):
        self.check(lambda x: (x.new_empty(0).set_(x), x.resize_(3)))


instantiate_parametrized_tests(TestFunctionalizeInputGeometry)


if __name__ == "__main__":
    run_tests()
