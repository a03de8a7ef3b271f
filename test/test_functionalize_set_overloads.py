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


class TestFunctionalizeSetOverloads(FunctionalizeTestCase):
    @both_removals
    def test_set_to_nothing_leaves_aliases_alone(self, remove):
        def f(x):
            row, flat = x[1], x.view(-1)
            x.neg_()
            return row.set_(), x.set_(), flat + 1

        self.check(f, remove=remove)

    @both_removals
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
            lambda x: x.clone().set_(captured.untyped_storage()).neg_(),
            lambda x: captured.set_(x.untyped_storage()),
        ]:
            with self.assertRaisesRegex(RuntimeError, "with a storage"):
                functionalize(f)(numbers(3))


instantiate_parametrized_tests(TestFunctionalizeSetOverloads)


if __name__ == "__main__":
    run_tests()
