# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._library.opaque_object import register_custom_class
from torch.testing._internal.opaque_tensor import assert_same, Unit, unit_tensor


class Derived(Unit):
    pass


register_custom_class(Derived, typ="symbolic", guard_fn=lambda unit: [unit.factor])
SPECIAL = Unit()


def branching_on(question):
    class Branch(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            return grad * (2 if question(grad.unit, ctx.saved_tensors[0].unit) else 3)

    return lambda x: Branch.apply(x)


class TestOpaqueCustomBackward(TestCase):
    def check(self, question, own, right, refused):
        fn = branching_on(question)
        compiled = torch.compile(fn, backend="aot_eager", fullgraph=True)
        x = unit_tensor(own, requires_grad=True)
        for tangent in map(unit_tensor, right):
            assert_same(
                *[torch.autograd.grad(f(x), x, tangent) for f in (compiled, fn)]
            )
        with self.assertRaisesRegex(RuntimeError, "needs a different backward"):
            compiled(x).backward(unit_tensor(refused))

    def test_is_the_saved_object(self):
        own = Unit()
        self.check(lambda unit, saved: unit is saved, own, [own], Unit())

    def test_is_not_a_global(self):
        own = Unit()
        self.check(lambda unit, _: unit is not SPECIAL, own, [own, Unit()], SPECIAL)

    def test_class(self):
        own = Unit()
        self.check(lambda unit, _: isinstance(unit, Derived), own, [Unit()], Derived())


if __name__ == "__main__":
    run_tests()
