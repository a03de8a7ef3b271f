# Owner(s): ["module: functorch"]

import torch
from torch.func import functionalize, grad, hessian, jacfwd, vmap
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
from torch.testing._internal.two_tensor import TwoTensor


def set_then_write(x):
    y = x + 1
    return (x * 2).set_(y).mul_(3) + y


STORAGE_CHANGES = {
    "set": set_then_write,
    "set_input": lambda x: x.set_(x * 2) + 1,
    "set_to_nothing": lambda x: x.clone().set_().sum() + x,
    "grow": lambda x: (x + 1).resize_(7)[:6] * 1,
}


class TestFunctionalizeUnchanged(FunctionalizeTestCase):
    """What the C++ pass gets right, and a kernel in Python could get in the way of."""

    @both_removals
    @parametrize("name", STORAGE_CHANGES)
    def test_storage_of_a_batched_tensor_changes(self, name, remove):
        f, xs = STORAGE_CHANGES[name], numbers(2, 2, 3)
        expected = torch.stack([f(x.clone()) for x in xs])
        self.assertEqual(vmap(functionalize(f, remove=remove))(xs), expected)

    def test_graph(self):
        def f(x):
            y = x + 1
            y[1].neg_()
            return y

        graph = make_fx(functionalize(f))(numbers(4, 6)).graph
        names = [node.name for node in graph.nodes][1:-1]
        self.assertEqual(names, ["add", "select", "neg", "select_scatter", "select_1"])

    @parametrize("transform", [grad, jacfwd, hessian], name_fn=lambda t: t.__name__)
    def test_numbers_under_an_inner_transform(self, transform):
        def f(x):
            y = torch.div(2, x * 2 + 1).true_divide(3) - 1
            return (y.mul_(0.5) * x / 4).sum()

        self.assertEqual(
            functionalize(transform(f))(numbers(3)), transform(f)(numbers(3))
        )

    def test_subclasses_can_be_made(self):
        class Sub(torch.Tensor):
            pass

        def f(x):
            weight = torch.nn.Parameter(torch.ones(3), requires_grad=False)
            return (x.as_subclass(Sub) + weight).as_subclass(torch.Tensor)

        self.assertEqual(functionalize(f)(numbers(3)), f(numbers(3)))

    def test_subclass_grows(self):
        x = TwoTensor(numbers(3), -numbers(3))
        result = functionalize(lambda x: (x + 1).resize_(8)[:3])(x)
        self.assertEqual((result.a, result.b), (x.a + 1, x.b + 1))
        functionalize(lambda x: x.resize_(8).zero_())(x)
        self.assertEqual(x.b, torch.zeros(8))

    def test_alias_keeps_its_gradient(self):
        self.assertEqual(
            grad(functionalize(lambda x: (x[...] * x).sum()))(numbers(3)),
            numbers(3) * 2,
        )

    @both_removals
    def test_higher_order_operator(self, remove):
        def f(x):
            branches = (lambda a: (a.clone().add_(1),), lambda a: (a * 2,))
            return torch.ops.higher_order.cond(x.sum() > 0, *branches, (x + 1,))[
                0
            ].neg_()

        self.assertEqual(functionalize(f, remove=remove)(numbers(3)), -numbers(3) - 2)


instantiate_parametrized_tests(TestFunctionalizeUnchanged)


if __name__ == "__main__":
    run_tests()
