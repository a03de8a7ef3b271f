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


VIEWS = {
    "transposed": lambda t: t.t(),
    "row": lambda t: t[1],
    "column": lambda t: t[:, 2],
    "diagonal": lambda t: t.diagonal(1),
    "chunk": lambda t: t.split(2, 1)[1],
    "empty": lambda t: t[2:2],
    "expanded": lambda t: t[1].expand(3, 6),
    "resized": lambda t: t[1:].resize_(2),
}


class TestFunctionalizeResize(TestCase):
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

    @parametrize("view", list(VIEWS))
    def test_reads_and_writes_from_the_offset(self, view):
        def f(x):
            y = x + 1
            z = VIEWS[view](y).resize_(2, 4)
            y[1].mul_(3)
            return y, z.neg_()

        self.check(f)

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_row_grows_within_its_base(self, remove):
        def f(x):
            y = x + 1
            return y, y[1].resize_(11).neg_()

        self.check(f, remove=remove)

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_transposed_base_after_write(self, remove):
        def f(x):
            y = torch.empty_strided((4, 6), (1, 4)).copy_(x)
            return y.cumsum_(0).resize_(9)

        self.check(f, remove=remove)

    def test_numel(self):
        def f(x):
            y = (x + 1).resize_(2, 4)
            return torch.ops.aten._unsafe_view(y, [-1, 2]) * y.numel()

        self.check(f)

    def test_same_size(self):
        self.check(lambda x: (x + 1).t().resize_(6, 4))
        self.check(
            lambda x: (x + 1).t().resize_(6, 4, memory_format=torch.contiguous_format)
        )

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_memory_format(self, remove):
        def f(x):
            y = (x + 1).resize_(2, 3, 2, 2, memory_format=torch.channels_last)
            y[:, 1].neg_()
            return y

        self.check(f, remove=remove)

    @parametrize("remove", ["mutations", "mutations_and_views"])
    def test_shrink_then_grow(self, remove):
        def f(x):
            y = (x + 1).resize_(3).neg_().resize_(30)
            y[24:] = 0
            return y

        self.check(f, remove=remove)

    def test_last_alias_grows_the_storage(self):
        def f(x):
            y = (x.t() + 1)[2:].resize_(25)
            y[22:] = 0
            return y

        self.check(f)

    def test_cannot_grow_a_shared_storage(self):
        def f(x):
            y = x + 1
            return y, y[3].resize_(7)

        with self.assertRaisesRegex(RuntimeError, "resize a view tensor to a larger"):
            functionalize(f)(numbers(4, 6))

    def test_strides_of_a_removed_view_are_not_guessed(self):
        f = functionalize(lambda x: x.t().resize_(5), remove="mutations_and_views")
        with self.assertRaisesRegex(RuntimeError, "non-contiguous view"):
            f(numbers(4, 6))

    def test_dtype_view(self):
        self.check(lambda x: (x + 1).view(torch.int16).resize_(5))
        f = functionalize(lambda x: x.view(torch.int32)[0].resize_(8))
        with self.assertRaisesRegex(RuntimeError, "changes the dtype"):
            f(numbers(4, 6))


instantiate_parametrized_tests(TestFunctionalizeResize)


if __name__ == "__main__":
    run_tests()
