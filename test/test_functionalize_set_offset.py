# Owner(s): ["module: functorch"]


import torch
from torch.func import functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_functionalize import (
    both_removals,
    FunctionalizeTestCase,
    numbers,
)
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)


# Offset, size and stride, with a row of a 4 x 6 tensor as the source.
WINDOWS = {
    "inside": (1, (2, 2), (1, 2)),
    "past_the_end": (3, (2, 3), (7, 1)),
    "before_the_start": (-4, (5,), (3,)),
    "default_stride": (2, (3, 4)),
    "scalar": (7, (), ()),
    "empty": (2, (0, 3), (1, 1)),
}


class TestFunctionalizeSetOffset(FunctionalizeTestCase):
    def setUp(self):
        super().setUp()
        # Fail here rather than crash on a result that has no data.
        result = functionalize(lambda x: x.clone().set_(x, 1, (2,)))(numbers(3))
        self.assertNotEqual(result.untyped_storage().data_ptr(), 0)

    @both_removals
    @parametrize("window", list(WINDOWS))
    def test_aliases_the_source(self, window, remove):
        def f(x):
            y = x + 1
            z = x.new_empty(0).set_(y[1], *WINDOWS[window])
            y[2].mul_(3)
            return y, z.neg_()

        self.check(f, remove=remove)

    def test_same_size_keeps_strides(self):
        self.check(lambda x: (x[:2].t() + 1).set_(x * 2, 3, (6, 2)))

    @both_removals
    def test_input_onto_itself(self, remove):
        self.check(lambda x: x.set_(x, 2, (3, 2), (1, 6)).neg_(), remove=remove)

    def test_symbolic(self):
        def f(x):
            y = x + 1
            rows, columns = x.shape
            z = x.new_empty(0).set_(y, columns, (2, rows - 1), (1, columns))
            return y, z.neg_()

        graph = make_fx(functionalize(f), tracing_mode="symbolic")(numbers(4, 6))
        self.assertEqual(graph(numbers(7, 5)), f(numbers(7, 5)), exact_stride=True)

    def test_past_the_storage(self):
        self.checkOrRefused(
            "outside of the source's base",
            lambda x: x.clone().set_(x + 1, 23, (2,), (1,)).fill_(7),
        )

    def test_batched_source_is_refused(self):
        f = functionalize(lambda x: x.clone().set_(x * 2, 1, (2,), (1,)))
        self.assertEqual(f(numbers(4)), numbers(4)[1:3] * 2)
        with self.assertRaisesRegex(RuntimeError, "batched"):
            torch.vmap(f)(numbers(2, 4))

    @both_removals
    def test_errors(self, remove):
        captured = numbers(4, 6)
        for message, source, window in [
            ("must be contiguous", torch.t, (0, (2,), (1,))),
            ("unequal size length", torch.clone, (0, (2, 2), (1,))),
            ("negative strides", torch.clone, (4, (2,), (-1,))),
            ("outside of the source's base", torch.clone, (-1, (2,), (1,))),
            ("differ in dtype", torch.Tensor.double, (0, (2,), (1,))),
            ("not a FunctionalTensor", lambda x: captured, (0, (2,), (1,))),
        ]:

            def f(x, source=source, window=window):
                return x.clone().set_(source(x), *window)

            with self.assertRaisesRegex(RuntimeError, message):
                functionalize(f, remove=remove)(numbers(4, 6))


instantiate_parametrized_tests(TestFunctionalizeSetOffset)


if __name__ == "__main__":
    run_tests()
