# Owner(s): ["module: custom-operators"]

import torch
from torch import func
from torch.autograd import forward_ad
from torch.testing._internal.common_utils import run_tests, TestCase


X, V = torch.linspace(-1, 2, 6, dtype=torch.float64).view(2, 3)


def opaque_triple_(x):
    x.numpy().__imul__(3)


def visible_triple_(x):
    x.mul_(3)


lib = torch.library.Library("_test_lost", "DEF")  # noqa: TOR901
for schema, kernel in {
    "opaque(Tensor x) -> Tensor": lambda x: torch.from_numpy(3 * x.numpy()),
    "visible(Tensor x) -> Tensor": lambda x: 3 * x,
    "visible.scaled(Tensor x, int n) -> Tensor": torch.mul,
    "order(Tensor x) -> Tensor": torch.argsort,
    "opaque_(Tensor(a!) x) -> ()": opaque_triple_,
    "visible_(Tensor(a!) x) -> ()": visible_triple_,
}.items():
    lib.define(schema)
    lib.impl(schema.partition("(")[0], kernel, "CPU")
ops = torch.ops._test_lost


def slope(f):
    return func.jvp(f, (X,), (V,))[1]


def dual(f):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(X, V))).tangent


def updated(op):
    def f(x):
        op(y := x.clone())
        return y

    return f


class TestLostTangents(TestCase):
    def test_lost_tangent_raises(self):
        for transform, f in (
            (dual, ops.opaque),
            (dual, ops.opaque.default),
            (dual, updated(ops.opaque_)),
            (slope, ops.visible),
            (slope, func.vmap(ops.visible)),
            (slope, updated(ops.visible_)),
        ):
            with self.assertRaisesRegex(
                NotImplementedError, "_test_lost.*register_jvp"
            ):
                transform(f)

    def test_kernel_that_computes_its_tangent(self):
        for f in (ops.visible, lambda x: ops.visible(x, 3), updated(ops.visible_)):
            self.assertEqual(dual(f), 3 * V)

    def test_constants_and_integer_results(self):
        for transform in (slope, dual):
            self.assertEqual(transform(lambda x: x * ops.opaque(X)), 3 * X * V)
            self.assertEqual(transform(lambda x: x[ops.order(x)]), V[X.argsort()])


if __name__ == "__main__":
    run_tests()
