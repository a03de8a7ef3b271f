# Owner(s): ["module: functorch"]

import torch
from torch import Tensor
from torch.func import functionalize, grad, vmap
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


WINDOWS = {
    "unfold_with_gaps": lambda t: t.unfold(1, 2, 3),
    "unfold_with_a_rest": lambda t: t.unfold(1, 4, 4),
    "one_of_overlapping_windows": lambda t: t.unfold(1, 3, 1)[:, 2],
    "as_strided_of_a_view": lambda t: t[1].as_strided((2, 2), (7, 2)),
    "interleaved_strides": lambda t: t.as_strided((2, 3), (3, 2), 4),
    "row_of_an_expansion": lambda t: t[2].expand(3, 6)[1],
    "other_dtype": lambda t: t.unfold(1, 2, 4).view(torch.int16),
}


def negate_windows(x, step=3):
    y = x.clone()
    y.unfold(-1, 2, step).neg_()
    return y


class TestFunctionalizeWindows(FunctionalizeTestCase):
    @both_removals
    @parametrize("kind", list(WINDOWS))
    def test_write(self, kind, remove):
        def f(x):
            y = x + 1
            WINDOWS[kind](y).neg_()
            WINDOWS[kind](x).neg_()
            return y

        self.check(f, remove=remove)

    def test_conjugate(self):
        def f(x):
            return torch.view_as_complex(x.unfold(1, 2, 4)).conj().add_(1j) + 0

        self.check(f)
        with self.assertRaisesRegex(RuntimeError, "conjugated or negated view"):
            functionalize(f, remove="mutations_and_views")(numbers(4, 6))
        self.check(
            lambda x: torch.view_as_complex(x.view(4, 3, 2)).conj().add_(1j) + 0,
            remove="mutations_and_views",
        )

    @both_removals
    def test_window_reaches_past_an_input(self, remove):
        def f(x):
            x.as_strided((3,), (2,), 0).neg_()
            return x.mul_(2).as_strided((7,), (1,)) + 0

        self.check(f, lambda: [numbers(12)[2:5]], remove)

    def test_offset_that_a_write_has_made_ambiguous(self):
        def f(x):
            return x.neg_().as_strided((2,), (1,), 3) + 0

        with self.assertRaisesRegex(RuntimeError, "as_strided.. with a storage offset"):
            functionalize(f)(numbers(12)[2:8])
        self.check(f, lambda: [numbers(12)[:8]])

    @both_removals
    def test_offset_that_is_read_after_a_write(self, remove):
        def f(x):
            head = x[1:]
            x.neg_()
            window = head.as_strided((2,), (2,), head.storage_offset() + 1)
            return window.mul_(2) + x.storage_offset()

        self.check(f, lambda: [numbers(12)[2:8]], remove)

    @both_removals
    def test_windows_that_overlap(self, remove):
        self.check(lambda x: x.unfold(1, 3, 2).add_(1) + 0, remove=remove)
        self.check(lambda x: x.unfold(1, 3, 2).fill_(7) + 0, remove=remove)
        self.check(lambda x: x[0].expand(2, 6).zero_() + 0, remove=remove)

    def test_gradient(self):
        def f(x):
            return (negate_windows(x * x) * x).sum()

        x = numbers(4, 6)
        self.assertEqual(grad(functionalize(f))(x), grad(f)(x))
        self.assertEqual(functionalize(grad(f))(x), grad(f)(x))

    def test_batched_windows_must_tile(self):
        x = numbers(4, 6)
        with self.assertRaisesRegex(RuntimeError, "unfold"):
            vmap(functionalize(negate_windows))(x)
        self.assertEqual(vmap(functionalize(negate_windows))(x, step=2), -x)
        self.assertEqual(functionalize(vmap(negate_windows))(x), negate_windows(x))

    def test_symbolic(self):
        f = functionalize(lambda x: negate_windows(x))
        graph = make_fx(f, tracing_mode="symbolic")(numbers(4, 6))
        self.assertEqual(graph(numbers(5, 10)), negate_windows(numbers(5, 10)))

    @both_removals
    def test_storage_grows_under_its_aliases(self, remove):
        def f(x):
            y = x + 1
            return y, y[3].resize_(9).fill_(7), x[3].resize_(8).fill_(5) + 0

        self.check(f, remove=remove)

    @both_removals
    @parametrize("make", ["contiguous", "flatten"])
    def test_strides_decide_what_aliases(self, make, remove):
        def f(x, gapped):
            y = x.t() + 1
            for t in (x.t(), y.t(), y, gapped.neg_()):
                getattr(t, make)().add_(10)
            return y

        self.check(f, lambda: [numbers(4, 6), numbers(4, 6)[:, :3]], remove)

    def test_removed_view_is_returned_as_a_copy(self):
        x = numbers(4, 6)
        result = functionalize(Tensor.t, remove="mutations_and_views")(x)
        x.zero_()
        self.assertEqual(result, numbers(4, 6).t().contiguous(), exact_stride=True)


instantiate_parametrized_tests(TestFunctionalizeWindows)


if __name__ == "__main__":
    run_tests()
