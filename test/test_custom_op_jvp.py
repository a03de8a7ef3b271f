# Owner(s): ["module: custom-operators"]

from typing import List, Optional, Tuple

import torch
from torch import func, Tensor
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.library import _scoped_library, custom_op
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


X, W, V = torch.linspace(-1, 2, 9, dtype=torch.float64).view(3, 3)


def plain(x, w, shift=0.0, *, gain=1.0):
    return gain * (x + shift) ** 3 * w


def make_cube(name):
    @custom_op(f"_test_jvp::{name}", mutates_args=())
    def cube(x: Tensor, w: Tensor, shift: float = 0.0, *, gain: float = 1.0) -> Tensor:
        return torch.from_numpy(plain(x.numpy(), w.numpy(), shift, gain=gain))

    def setup_context(ctx, inputs, keyword_only_inputs, output):
        ctx.save_for_backward(inputs[0] + inputs[2], inputs[1])
        ctx.factor = keyword_only_inputs["gain"]

    def backward(ctx, grad):
        x, w = ctx.saved_tensors
        return ctx.factor * 3 * x**2 * w * grad, ctx.factor * x**3 * grad, None

    cube.register_fake(lambda x, *args, **kwargs: torch.empty_like(x))
    cube.register_autograd(backward, setup_context=setup_context)
    return cube


def setup_tangent(ctx, inputs, keyword_only_inputs, output):
    ctx.save_for_forward(inputs[0] + inputs[2], inputs[1])
    ctx.factor = 3 * keyword_only_inputs["gain"]  # Backward has its own.


def cube_tangent(ctx, dx, dw, dshift):
    x, w = ctx.saved_tensors
    return ctx.factor * (x**2 * w * dx + x**3 * dw / 3)


cube, no_rule = make_cube("cube"), make_cube("no_rule")
cube.register_jvp(cube_tangent, setup_context=setup_tangent)


def total(f):
    return lambda x: f(x).sin().sum()


def slope(f):
    return lambda x: func.jvp(f, (x,), (V,))[1]


def dual(f):
    def run(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, V))).tangent

    return run


def gradient(f):
    def run(x):
        return torch.autograd.grad(total(f)(x), x)[0]

    return run


def compiled(f, backend="aot_eager"):
    return torch.compile(f, backend=backend, fullgraph=True)


TRANSFORMS = {
    "jvp": slope,
    "no_grad": lambda f: torch.no_grad()(slope(f)),
    "dual": dual,
    "jacfwd": func.jacfwd,
    "hessian": lambda f: func.hessian(total(f)),
    "third_order": lambda f: slope(slope(slope(f))),
    "grad_of_jvp": lambda f: func.grad(total(slope(f))),
    "grad_of_dual": lambda f: func.grad(total(dual(f))),
    "jvp_of_vmap": lambda f: slope(lambda x: func.vmap(f)(torch.stack([x, -x]))),
    "dual_over_backward": lambda f: lambda x: dual(gradient(f))(x.requires_grad_()),
    "backward_over_dual": lambda f: lambda x: gradient(dual(f))(x.requires_grad_()),
    "make_fx": lambda f: make_fx(slope(f))(W + 1),
    "compiled_jvp": lambda f: compiled(slope(f)),
    "dynamo_dual": lambda f: compiled(dual(f), "eager"),
}


@instantiate_parametrized_tests
class TestJvp(TestCase):
    def run_transform(self, name, op):
        torch._dynamo.reset()
        return TRANSFORMS[name](lambda x: op(x, x * W, gain=2.0) + op(x, W, 0.5))(
            X.clone()
        )

    @parametrize("name", TRANSFORMS)
    def test_against_plain_operators(self, name):
        reference = (
            "jvp" if name in ("make_fx", "compiled_jvp", "dynamo_dual") else name
        )
        expected = self.run_transform(reference, plain)
        self.assertEqual(self.run_transform(name, cube), expected)

    @parametrize("name", ["jvp", "dual", "hessian", "compiled_jvp", "dynamo_dual"])
    def test_no_rule_raises(self, name):
        with self.assertRaisesRegex(Exception, "no_rule.*register_jvp"):
            self.run_transform(name, no_rule)

    def test_operator_stays_one_node(self):
        graph = make_fx(slope(lambda x: cube(x, W)), tracing_mode="real")(X).graph
        targets = [node.target for node in graph.nodes]
        self.assertEqual(targets.count(torch.ops._test_jvp.cube.default), 1)

    @parametrize("transform", [slope, dual])
    def test_results_without_a_tangent_need_no_rule(self, transform):
        @custom_op("_test_jvp::order", mutates_args=())
        def order(x: Tensor) -> Tuple[Tensor, Tensor]:
            return x.argsort(), x.sign()

        def setup_context(ctx, inputs, output):
            ctx.mark_non_differentiable(output[1])

        def f(x):
            indices, signs = order(x)
            return x[indices] * signs * no_rule(W, x.detach())

        order.register_autograd(lambda ctx, *grads: None, setup_context=setup_context)
        self.assertEqual(transform(f)(X), V[X.argsort()] * X.sign() * W**3 * X)

    @parametrize("transform", [slope, dual])
    def test_mutating_operator(self, transform):
        @custom_op("_test_jvp::add_signs", mutates_args=("out",))
        def add_signs(x: Tensor, out: Tensor) -> None:
            out.add_(x.sign().to(out.dtype))

        def f(x, source, dtype):
            out = torch.zeros_like(x, dtype=dtype)
            add_signs(source, out)
            return x * out

        self.assertEqual(transform(lambda x: f(x, W, X.dtype))(X), V * W.sign())
        self.assertEqual(transform(lambda x: f(x, x, torch.int))(X), V * X.sign())
        for g in (lambda x: f(x, x, X.dtype), lambda x: add_signs(W, x.clone())):
            with self.assertRaisesRegex(NotImplementedError, "add_signs.*register_jvp"):
                transform(g)(X)
        with self.assertRaisesRegex(RuntimeError, "mutates"):
            add_signs.register_jvp(lambda ctx, *tangents: None)

    @parametrize("transform", [slope, dual])
    @parametrize("materialize", [True, False])
    def test_lists_and_several_results(self, transform, materialize):
        @custom_op("_test_jvp::scale", mutates_args=())
        def scale(xs: List[Optional[Tensor]], w: Tensor, n: int) -> List[Tensor]:
            return [xs[0] * w * n, xs[0].argsort(), w.clone()]

        def setup_context(ctx, inputs, output):
            ctx.set_materialize_grads(materialize)
            ctx.factor = inputs[1] * inputs[2]

        def rule(ctx, dxs, dw, dn):
            self.assertEqual([dxs[1], dn], [None, None])
            self.assertEqual(dw is not None, materialize)
            return [dxs[0] * ctx.factor, None, None]

        scale.register_jvp(rule, setup_context=setup_context)
        self.assertEqual(transform(lambda x: sum(scale([x, None], W, 2)))(X), 2 * V * W)

    def test_rule_may_use_transforms(self):
        @custom_op("_test_jvp::sine", mutates_args=())
        def sine(x: Tensor) -> Tensor:
            return x.sin()

        def rule(ctx, tangent):
            return func.vmap(func.grad(torch.sin))(*ctx.saved_tensors) * tangent

        sine.register_jvp(
            rule,
            setup_context=lambda ctx, inputs, output: ctx.save_for_forward(*inputs),
        )
        for transform in (dual, func.jacfwd, lambda f: slope(slope(f))):
            self.assertEqual(transform(sine)(X), transform(torch.sin)(X))

    @parametrize("transform", [slope, dual])
    def test_result_does_not_share_its_tangent(self, transform):
        @custom_op("_test_jvp::copy", mutates_args=())
        def copy(x: Tensor) -> Tensor:
            return x.clone()

        copy.register_jvp(lambda ctx, tangent: tangent)
        expected = 4 * V
        self.assertEqual(transform(lambda x: copy(x).mul_(3) + x)(X), expected)

    @parametrize("order", [1, -1])
    def test_defined_operator_takes_rules_in_any_order(self, order):
        name = "_test_jvp_defined::double"
        with _scoped_library("_test_jvp_defined", "FRAGMENT") as lib:
            lib.define("double(Tensor x) -> Tensor")
            lib.impl("double", lambda x: torch.from_numpy(2 * x.numpy()), "CPU")
            steps = (torch.library.register_jvp, torch.library.register_autograd)
            for register in steps[::order]:
                register(name, lambda ctx, t: 2 * t, lib=lib)
            hessian = func.hessian(total(torch.ops._test_jvp_defined.double))(X)
        self.assertEqual(hessian, torch.diag(-4 * (2 * X).sin()))

    def test_bad_rules(self):
        op = make_cube("bad")
        for rule in (lambda ctx, *t: t[0][:1], lambda ctx, *t: t[:2]):
            op.register_jvp(rule)
            with self.assertRaisesRegex(RuntimeError, "rule of _test_jvp.bad"):
                slope(lambda x: op(x, W))(X)
        with self.assertRaisesRegex(RuntimeError, "kernel of its own"):
            torch.library.register_jvp("aten::sin", cube_tangent)

    def test_bad_arguments(self):
        with self.assertRaisesRegex(TypeError, "expected a callable"):
            no_rule.register_jvp(3)
        with self.assertRaisesRegex(ValueError, "unexpected type for op"):
            torch.library.register_jvp(plain, cube_tangent)
        with _scoped_library("_test_jvp_keyword", "FRAGMENT") as lib:
            lib.define("f(Tensor x, *, Tensor w) -> Tensor")
            with self.assertRaisesRegex(NotImplementedError, "keyword-only"):
                torch.library.register_jvp("_test_jvp_keyword::f", plain, lib=lib)

    def test_rule_gives_a_tangent_for_each_result(self):
        @custom_op("_test_jvp::pair", mutates_args=())
        def pair(x: Tensor) -> List[Tensor]:
            return [2 * x, 3 * x]

        pair.register_jvp(lambda ctx, t: [2 * t, 3 * t])
        self.assertEqual(slope(pair)(X), [2 * V, 3 * V])
        pair.register_jvp(lambda ctx, t: [2 * t])
        with self.assertRaisesRegex(RuntimeError, "Expected 2 values.*got 1"):
            slope(pair)(X)


if __name__ == "__main__":
    run_tests()
