# Owner(s): ["module: custom-operators"]

from typing import List, Optional

import torch
from torch import func, Tensor
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


X = torch.linspace(-1, 2, 3, dtype=torch.float64)


def plain(xs, w):
    return w * sum(x for x in xs if x is not None)


@torch.library.custom_op("_test_optional_lists::total", mutates_args=())
def total(xs: List[Optional[Tensor]], w: Tensor) -> Tensor:
    return plain(xs, w)


def setup_context(ctx, inputs, output):
    ctx.save_for_backward(*inputs[0], inputs[1])


def backward(ctx, grad):
    *xs, w = ctx.saved_tensors
    return [None if x is None else grad * w for x in xs], plain(xs, grad)


total.register_fake(lambda xs, w: torch.empty_like(w))
total.register_autograd(backward, setup_context=setup_context)


def gradient(f):
    def run(x):
        x = x if x.requires_grad else x.clone().requires_grad_()
        return torch.autograd.grad(f(x).sum(), x, create_graph=True)[0]

    return run


def compiled_gradient(f):
    def run(x):
        x = x.clone().requires_grad_()
        torch.compile(f, backend="aot_eager", fullgraph=True)(x).sum().backward()
        return x.grad

    return run


TRANSFORMS = {
    "backward": gradient,
    "double_backward": lambda f: gradient(gradient(f)),
    "grad": lambda f: func.grad(lambda x: f(x).sum()),
    "compile": compiled_gradient,
}
CALLS = {
    "first": lambda op, x: op([x.sin(), None], X) * x,
    "last": lambda op, x: op([None, X, x.sin()], X) * x,
    "beside_a_tensor": lambda op, x: op([x.sin(), None], x.cos()),
}


@instantiate_parametrized_tests
class TestOptionalLists(TestCase):
    @parametrize("transform", TRANSFORMS)
    @parametrize("call", CALLS)
    def test_against_plain_operators(self, transform, call):
        torch._dynamo.reset()
        run, f = TRANSFORMS[transform], CALLS[call]
        self.assertEqual(run(lambda x: f(total, x))(X), run(lambda x: f(plain, x))(X))

    def test_formula_may_give_none_for_the_whole_list(self):
        @torch.library.custom_op("_test_optional_lists::mask", mutates_args=())
        def mask(x: Tensor, masks: List[Optional[Tensor]]) -> Tensor:
            return x + masks[0].sign()

        mask.register_autograd(lambda ctx, grad: (grad, None))
        self.assertEqual(gradient(lambda x: mask(x, [x, None]))(X), torch.ones_like(X))

    def test_mutating_operator_still_runs(self):
        @torch.library.custom_op("_test_optional_lists::log", mutates_args=["out"])
        def log(xs: List[Optional[Tensor]], out: Tensor) -> None:
            out.copy_(xs[0])

        out = torch.zeros_like(X)
        log([X.clone().requires_grad_(), None], out)
        self.assertEqual(out, X)


if __name__ == "__main__":
    run_tests()
