# Owner(s): ["module: custom-operators"]

from typing import List, Optional, Tuple

import torch
from torch import func, Tensor
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


X, W = torch.linspace(-1, 2, 6, dtype=torch.float64).view(2, 3)


def plain(x, w, shift=0.0, *, gain=1.0):
    return gain * (x + shift) ** 3 * w


@torch.library.custom_op("_test_grad::cube", mutates_args=())
def cube(x: Tensor, w: Tensor, shift: float = 0.0, *, gain: float = 1.0) -> Tensor:
    return torch.from_numpy(plain(x.numpy(), w.numpy(), shift, gain=gain))


def setup_cube(ctx, inputs, keyword_only_inputs, output):
    x, w, shift = inputs
    ctx.save_for_backward(x + shift, w)
    ctx.gain = keyword_only_inputs["gain"]


def cube_backward(ctx, grad):
    x, w = ctx.saved_tensors
    return ctx.gain * 3 * x**2 * w * grad, cube(x, grad, gain=ctx.gain), None


cube.register_fake(lambda x, *args, **kwargs: torch.empty_like(x))
cube.register_autograd(cube_backward, setup_context=setup_cube)


def total(f):
    return lambda x: f(x).sin().sum()


def batch(x):
    return torch.stack([x, x.cos()])


TRANSFORMS = {
    "grad": lambda f: func.grad(total(f)),
    "vjp": lambda f: lambda x: func.vjp(f, x)[1](W),
    "jacrev": func.jacrev,
    "jacrev_of_jacrev": lambda f: func.jacrev(func.jacrev(f)),
    "vmap_of_grad": lambda f: lambda x: func.vmap(func.grad(total(f)))(batch(x)),
    "grad_of_vmap": lambda f: func.grad(total(lambda x: func.vmap(f)(batch(x)))),
    "compiled": lambda f: torch.compile(
        func.grad(total(f)), backend="aot_eager", fullgraph=True
    ),
}


@instantiate_parametrized_tests
class TestGradTransforms(TestCase):
    @parametrize("name", TRANSFORMS)
    def test_against_plain_operators(self, name):
        def use(f):
            return lambda x: f(x, x * W, gain=2.0) + f(x, W, 0.5)

        reference = TRANSFORMS["grad" if name == "compiled" else name]
        self.assertEqual(TRANSFORMS[name](use(cube))(X), reference(use(plain))(X))

    def test_backward_through_grad(self):
        def penalty(f):
            x = X.clone().requires_grad_()
            inner = func.grad(total(lambda w: f(x, w)))(W)
            return torch.autograd.grad(inner.square().sum(), x)

        self.assertEqual(penalty(cube), penalty(plain))

    def test_no_grad_inside_hides_the_operator_from_every_level(self):
        def f(x):
            with torch.no_grad():
                constant = cube(x, x)
            return (constant * x * x).sum()

        self.assertEqual(func.grad(lambda x: func.grad(f)(x).sum())(X), 2 * X**4)

    def test_lists_and_several_results(self):
        @torch.library.custom_op("_test_grad::scale", mutates_args=())
        def scale(xs: List[Tensor], w: Optional[Tensor]) -> Tuple[Tensor, Tensor]:
            return xs[0] * xs[1], xs[0].argsort()

        def backward(ctx, grad, _):
            self.assertEqual(ctx.needs_input_grad, ([True, False], False))
            return [grad * ctx.saved_tensors[1], None], None

        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs[0])

        scale.register_autograd(backward, setup_context=setup_context)
        self.assertEqual(func.grad(lambda x: scale([x, W], None)[0].sum())(X), W)

    def test_missing_formula_raises_only_if_it_is_needed(self):
        @torch.library.custom_op("_test_grad::double", mutates_args=())
        def double(x: Tensor) -> Tensor:
            return 2 * x

        self.assertEqual(func.grad(lambda x: x @ double(x).detach())(X), 2 * X)
        with self.assertRaisesRegex(RuntimeError, "double.*register_autograd"):
            func.grad(total(double))(X)

    def test_mutation_of_a_tracked_tensor_raises(self):
        @torch.library.custom_op("_test_grad::triple_", mutates_args=("x",))
        def triple_(x: Tensor) -> None:
            x.mul_(3)

        def f(x, tracked):
            y = x.clone() if tracked else torch.ones_like(x)
            triple_(y)
            return x @ y

        self.assertEqual(func.grad(f)(X, False), torch.full_like(X, 3))
        with self.assertRaisesRegex(RuntimeError, "triple_.* mutates"):
            func.grad(f)(X, True)


if __name__ == "__main__":
    run_tests()
