# Owner(s): ["module: functorch"]


import torch
from torch.testing._internal.common_functionalize import (
    both_removals,
    FunctionalizeTestCase,
)
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)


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


class TestFunctionalizeResize(FunctionalizeTestCase):
    @parametrize("view", list(VIEWS))
    def test_reads_and_writes_from_the_offset(self, view):
        def f(x):
            y = x + 1
            z = VIEWS[view](y).resize_(2, 4)
            y[1].mul_(3)
            return y, z.neg_()

        self.check(f)

    @both_removals
    def test_row_grows_within_its_base(self, remove):
        def f(x):
            y = x + 1
            return y, y[1].resize_(11).neg_()

        self.check(f, remove=remove)

    @both_removals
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

    @both_removals
    def test_memory_format(self, remove):
        def f(x):
            y = (x + 1).resize_(2, 3, 2, 2, memory_format=torch.channels_last)
            y[:, 1].neg_()
            return y

        self.check(f, remove=remove)

    @both_removals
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

    def test_growing_a_shared_storage(self):
        def f(x):
            y = x + 1
            return y, y[3].resize_(7).zero_()

        self.checkOrRefused("resize a view tensor to a larger", f)

    def test_strides_of_a_removed_view_are_not_guessed(self):
        self.checkOrRefused(
            "non-contiguous view",
            lambda x: x.t().resize_(5),
            remove="mutations_and_views",
        )

    @parametrize(
        "sizes,memory_format",
        [((-1, 2), None), ((1, 2), torch.channels_last), ((2,), torch.preserve_format)],
        name_fn=lambda sizes, memory_format: str(memory_format).split(".")[-1],
    )
    def test_errors_of_eager_mode(self, sizes, memory_format):
        def f(x):
            return x.clone().resize_(sizes, memory_format=memory_format)

        for fn in (f, torch.func.functionalize(f)):
            self.assertRaises(RuntimeError, fn, torch.ones(3))

    def test_sparse_tensor_is_refused(self):
        f = torch.func.functionalize(lambda x: x.to_sparse_csr().resize_(1, 2))
        with self.assertRaisesRegex(RuntimeError, "strided tensor|resize a view"):
            f(torch.eye(2))

    def test_dtype_view(self):
        self.check(lambda x: (x + 1).view(torch.int16).resize_(5))
        self.checkOrRefused(
            "changes the dtype", lambda x: x.view(torch.int32)[0].resize_(8)
        )


instantiate_parametrized_tests(TestFunctionalizeResize)


if __name__ == "__main__":
    run_tests()
