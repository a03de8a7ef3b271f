# Owner(s): ["module: functorch"]


import torch
from torch.func import functionalize
from torch.testing._internal.common_functionalize import (
    both_removals,
    FunctionalizeTestCase,
    numbers,
)
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    run_tests,
)


class TestFunctionalizeInputGeometry(FunctionalizeTestCase):
    @both_removals
    def test_write_then_shrink(self, remove):
        self.check(lambda x: x.neg_().resize_(5) + 1, remove=remove)

    @both_removals
    def test_transpose_square(self, remove):
        self.check(lambda x: x.t_() + 1, lambda: [numbers(3, 3)], remove)

    def test_memory_format(self):
        layout = torch.channels_last
        self.check(lambda x: x.resize_(2, 3, 2, 2, memory_format=layout).neg_())
        self.check(lambda x: x.resize_(3, 3, 2, 2, memory_format=layout).fill_(2))

    @both_removals
    def test_slice_grows_into_its_storage(self, remove):
        def f(x):
            x.resize_(5)
            return x.resize_(2, 4).neg_()

        if remove == "mutations":
            self.check(f, lambda: [numbers(12)[2:5]])
        self.check(lambda x: x.resize_(2, 4).neg_(), lambda: [numbers(12)[2:5]], remove)

    @both_removals
    def test_strided_input(self, remove):
        self.check(lambda x: x.resize_(3).neg_(), lambda: [numbers(4, 6)[:, 1]], remove)

    def test_memory_that_a_write_has_dropped(self):
        self.checkOrRefused(
            "no longer has that memory",
            lambda x: x.neg_().resize_(5),
            lambda: [numbers(12)[2:5]],
        )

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
