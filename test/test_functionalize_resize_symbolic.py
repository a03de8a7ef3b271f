# Owner(s): ["module: functorch"]


from torch.func import functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_functionalize import numbers
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


def shrink(x):
    return (x + 1).resize_(x.size(1), 2).neg_()


def grow(x):
    y = (x + 1).resize_(x.size(0) + 2, x.size(1))
    y[x.size(0) :].zero_()
    return y


def transposed(x):
    return (x.t() + 1).resize_(x.size(0) + 1, 2).neg_()


def row(x):
    y = x + 1
    return y, y[1].resize_(2, x.size(1)).neg_()


class TestFunctionalizeResizeSymbolic(TestCase):
    @parametrize(
        "program", [shrink, grow, transposed, row], name_fn=lambda f: f.__name__
    )
    def test_graph_is_right_at_other_sizes(self, program):
        graph = make_fx(functionalize(program), tracing_mode="symbolic")(numbers(4, 6))
        for shape in [(4, 6), (7, 9)]:
            expected = program(numbers(*shape))
            self.assertEqual(graph(numbers(*shape)), expected, exact_stride=True)

    def test_view_that_is_removed(self):
        f = functionalize(row, remove="mutations_and_views")
        graph = make_fx(f, tracing_mode="symbolic")(numbers(4, 6))
        self.assertEqual(graph(numbers(7, 9)), row(numbers(7, 9)))


instantiate_parametrized_tests(TestFunctionalizeResizeSymbolic)


if __name__ == "__main__":
    run_tests()
