# Owner(s): ["module: functorch"]


from torch.func import functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_functionalize import (
    both_removals,
    FunctionalizeTestCase,
    numbers,
)
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    run_tests,
)


class TestFunctionalizeSetInput(FunctionalizeTestCase):
    @both_removals
    def test_earlier_write_reaches_the_old_storage(self, remove):
        def f(x):
            x[0].neg_()
            return x.set_(x[1:] * 2).add_(1)

        self.check(f, remove=remove)

    @both_removals
    def test_old_aliases_stay_writable(self, remove):
        def f(x):
            row = x[1]
            x.set_(x * 2)
            return row.neg_()

        self.check(f, remove=remove)

    @both_removals
    def test_own_view(self, remove):
        self.check(lambda x: x.set_(x.t()[1:]).neg_(), remove=remove)

    def test_grown_then_set(self):
        self.check(lambda x: x.resize_(30).fill_(3).set_(x[:4] + 1))

    def test_swap(self):
        def f(x, y):
            old = x.new_empty(0).set_(x)
            x.set_(y)
            y.set_(old)
            return old

        self.check(f, lambda: [numbers(4, 6), -numbers(5)])

    @both_removals
    def test_aliases_the_other_input(self, remove):
        f = functionalize(lambda x, y: x.set_(y[1]).neg_(), remove=remove)
        for fn in (f, make_fx(f)(numbers(2), numbers(4, 6))):
            x, y = numbers(2), numbers(4, 6)
            fn(x, y)
            self.assertTrue(x.is_set_to(y[1]))
            self.assertEqual(x, -numbers(4, 6)[1])


instantiate_parametrized_tests(TestFunctionalizeSetInput)


if __name__ == "__main__":
    run_tests()
