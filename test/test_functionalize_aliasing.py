# Owner(s): ["module: functorch"]

import gc
import weakref

import torch
from torch import Tensor
from torch.func import functionalize, vmap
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


ALIASES = {
    "same": lambda x: [x, x],
    "view": lambda x: [x, x.t()],
    "shifted": lambda x: [x[:3], x[1:]],
    "part": lambda x: [x[1], x],
    "expanded": lambda x: [x[2], x[2].expand(2, 6)],
    "other_dtype": lambda x: [x, x.view(torch.int16)],
}


def write_then_read(a, b):
    before = b + 0
    a.neg_()
    return before, b + 0


SIGNS = {"none": lambda x: x * 2, "conj": torch.conj, "neg": torch._neg_view}


class TestFunctionalizeAliasing(FunctionalizeTestCase):
    @both_removals
    @parametrize("kind", list(ALIASES))
    def test_input_sees_a_write_to_another(self, kind, remove):
        self.check(write_then_read, lambda: ALIASES[kind](numbers(4, 6)), remove)

    def test_one_operator_writes_to_both(self):
        def f(a, b):
            torch._foreach_mul_([a, b], [2, 3])

        self.check(f, lambda: ALIASES["shifted"](numbers(4, 6)))

    def test_gradient_passes_between_inputs(self):
        def gradient(transform):
            leaf = numbers(4, 6).requires_grad_()
            x = leaf * 1
            result = transform(lambda a, b: a.mul_(3) * b)(x[:3], x[1:])
            return torch.autograd.grad(result.sum() + x.sum(), leaf)

        self.assertEqual(gradient(functionalize), gradient(lambda f: f))

    def test_inputs_that_do_not_meet_keep_their_graph(self):
        x = numbers(4, 6)
        shared = make_fx(functionalize(write_then_read))(x[0], x[1])
        apart = make_fx(functionalize(write_then_read))(numbers(6), numbers(6))
        self.assertEqual(shared.code, apart.code)

    def test_inputs_are_not_kept_alive(self):
        x = numbers(4, 6)
        alive = weakref.ref(x)
        gc.disable()
        self.addCleanup(gc.enable)
        functionalize(write_then_read)(x, x[1])
        del x
        self.assertIsNone(alive())

    def test_captured_alias_of_an_input(self):
        def run(transform):
            x = numbers(4, 6)
            row = x[1]
            return transform(lambda a: (a.neg_(), row.mul_(2) + 0, a + 0)[1:])(x), x

        self.assertEqual(run(functionalize), run(lambda f: f))

    @both_removals
    def test_returned_input_is_the_input(self, remove):
        x = numbers(3)
        self.assertIs(functionalize(Tensor.neg_, remove=remove)(x), x)

    def test_returned_view_aliases_the_input(self):
        def run(transform):
            x = numbers(4, 6)
            vmap(lambda row: transform(lambda a: a.neg_()[1:])(row).mul_(2))(x)
            transform(lambda a: a.neg_()[1])(x).zero_()
            return x

        self.assertEqual(run(functionalize), run(lambda f: f))

    @parametrize("wrapper", ["batched", "subclass"])
    def test_wrapped_inputs_are_refused_only_if_they_would_be_stale(self, wrapper):
        def run(f, take):
            x = numbers(4, 6)
            if wrapper == "batched":
                return vmap(f)(*take(x)), x
            return f(*take(TwoTensor(x, x + 1))), x

        def overlapping(x):
            return x[:, :3], x[:, 1:4]

        def read_then_write(a, b):
            return b + 0, a.neg_() + 0

        with self.assertRaisesRegex(RuntimeError, "one that aliases it"):
            run(functionalize(write_then_read), overlapping)
        for f, take in [
            (read_then_write, overlapping),
            (write_then_read, lambda x: (x[:, ::2], x[:, 1::2])),
        ]:
            self.assertEqual(run(functionalize(f), take), run(f, take))

    @both_removals
    def test_data_is_replaced(self, remove):
        def f(x):
            old = x.data
            x.data = x[1] * 2
            return old.neg_(), x.add_(1)

        self.check(f, remove=remove)

    @parametrize("view", SIGNS)
    @parametrize("data", SIGNS)
    def test_data_has_other_signs(self, view, data):
        def f(x):
            x.data = SIGNS[data](x)
            return x + 1

        def run(fn):
            x = SIGNS[view](numbers(3) * (1 + 2j))
            return fn(x), x

        graph = make_fx(functionalize(f))(SIGNS[view](numbers(3) * 1j))
        self.assertEqual([run(functionalize(f)), run(graph)], [run(f)] * 2)

    def test_data_outlives_its_tensor(self):
        def f(x):
            y = x + 1
            data = y[1:].data
            y.unfold(1, 2, 3).neg_()
            del y
            return data

        self.check(f)

    def test_data_of_a_captured_tensor_is_refused(self):
        captured = numbers(3)
        for f in [
            lambda x: setattr(x, "data", captured),
            lambda x: setattr(captured, "data", x),
        ]:
            with self.assertRaisesRegex(RuntimeError, "x.data = y"):
                functionalize(f)(numbers(3))
        functionalize(lambda x: setattr(captured, "data", captured + 1))(numbers(3))
        self.assertEqual(captured, numbers(3) + 1)

    def test_captured_storage_can_be_read(self):
        storage = numbers(3).untyped_storage()
        f = functionalize(lambda x: x.clone().set_(storage) + x)
        self.assertEqual(f(numbers(3)), numbers(3) * 2)


instantiate_parametrized_tests(TestFunctionalizeAliasing)


if __name__ == "__main__":
    run_tests()
