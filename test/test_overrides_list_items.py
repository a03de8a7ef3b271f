# Owner(s): ["module: __torch_function__"]

import sys
import weakref
from functools import partial

import torch
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    subtest,
    TestCase,
)


class Echo:
    """Answers every call with a description of it."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func, types, args, kwargs or {}


class Other(Echo):
    pass


class Unrelated:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return NotImplemented


class Sub(torch.Tensor):
    pass


class EchoInt(Echo, int):
    pass


X = torch.arange(24.0).reshape(2, 3, 4)

LISTS = [
    subtest((partial(torch.flip, X), [0, 1, 2]), name="int"),
    subtest((partial(torch.tile, X), [1, 2, 1]), name="symint"),
    subtest((lambda dims: X.amax(dim=dims), [0, 1, 2]), name="keyword"),
    subtest((lambda r: torch.histogram(X, 2, range=r), [0.0, 1.0]), name="float"),
    subtest((partial(torch._foreach_mul, [X] * 3), [1, 2.0, 3j]), name="scalar"),
    subtest((lambda names: X.refine_names(*names), ["a", None, "c"]), name="name"),
    subtest((lambda sizes: X.reshape(*sizes), [4, 3, 2]), name="method_varargs"),
    subtest((lambda sizes: torch.ones(*sizes), [4, 3, 2]), name="factory_varargs"),
]


def variants(items, overrider):
    for position in range(len(items)):
        changed = [*items[:position], overrider, *items[position + 1 :]]
        yield changed
        yield tuple(changed)


@instantiate_parametrized_tests
class TestOverriderAsListItem(TestCase):
    @parametrize("call,items", LISTS)
    def test_any_position(self, call, items):
        for changed in variants(items, Echo()):
            self.assertTrue(call(changed)[1] == (Echo,))

    @parametrize("call,items", LISTS)
    def test_refused_when_disabled(self, call, items):
        for changed in variants(items, Echo()):
            with torch._C.DisableTorchFunctionSubclass():
                self.assertRaises(TypeError, call, changed)

    def test_override_gets_the_original_list(self):
        sizes = [4, Echo()]
        self.assertIs(torch.reshape(X, sizes)[2][1], sizes)

    def test_int_subclass(self):
        for sizes in [(EchoInt(2), 3), (3, EchoInt(2)), (EchoInt(2), True)]:
            self.assertIs(torch.ones(*sizes)[0], torch.ones)
            with torch._C.DisableTorchFunctionSubclass():
                self.assertEqual(torch.ones(*sizes).shape, tuple(map(int, sizes)))

    def test_overrider_with_index(self):
        class Two(Echo):
            def __index__(self):
                return 2

        self.assertIs(torch.ones(3, Two())[0], torch.ones)
        with torch._C.DisableTorchFunctionSubclass():
            self.assertEqual(torch.ones(3, Two()).shape, (3, 2))

    def test_size(self):
        sizes = torch.Size([4, EchoInt(6)])
        self.assertIs(X.view(sizes)[0], torch.Tensor.view)

    def test_order(self):
        _, types, _, _ = X.view(Unrelated(), Echo(), 1, Other(), Echo())
        self.assertTrue(types == (Unrelated, Other, Echo))

    def test_overriding_list_comes_before_its_items(self):
        class EchoList(Echo, list):
            pass

        _, types, _, _ = X.reshape(EchoList([1, Unrelated()]))
        self.assertTrue(types == (EchoList, Unrelated))

    def test_other_items_are_checked(self):
        with self.assertRaisesRegex(TypeError, "element of type str at pos 0"):
            torch.reshape(X, ["4", Echo()])
        with self.assertRaisesRegex(TypeError, "element of type str at pos 1"):
            torch.reshape(X, [Echo(), "6"])
        with self.assertRaisesRegex(TypeError, "element of type float at pos 1"):
            X.reshape(Echo(), 6.0)
        with self.assertRaises(TypeError):
            torch._foreach_mul([X] * 3, [1, Echo(), "3"])

    def test_overrider_after_a_whole_list(self):
        with self.assertRaisesRegex(TypeError, "takes 1 positional argument"):
            X.reshape((4, 6), Echo())

    def test_tensor_subclass_is_read_as_a_number(self):
        six = torch.tensor(6).as_subclass(Sub)
        for result in (X.view(six, 4), X.view([4, six])):
            self.assertIs(type(result), torch.Tensor)

    def test_tensor_list_overload_is_still_chosen(self):
        edges = torch.tensor([0.0, 1.0]).as_subclass(Sub)
        _, types, _, _ = torch.histogramdd(X[0, :, :2], [Echo(), edges])
        self.assertTrue(types == (Echo, Sub))

    def test_fx_proxy(self):
        def fn(t):
            return torch.ones(t.size(0), 3) + X.view(-1, t.size(0), 3)

        traced = torch.fx.symbolic_trace(fn)
        for rows in (2, 4):
            self.assertEqual(traced(torch.ones(rows)), fn(torch.ones(rows)))

    def test_list_is_emptied_during_the_search(self):
        class Emptying(int):
            def __getattr__(self, name):
                sizes.clear()
                raise AttributeError(name)

        sizes = [1, Echo(), Emptying(1), Unrelated()]
        first = weakref.ref(sizes[1])
        self.assertTrue(torch.reshape(X, sizes)[1] == (Echo, Unrelated))
        self.assertIsNone(first())

        sizes = [Emptying(4), 6]
        self.assertEqual(torch.reshape(X, sizes).shape, (4, 6))

    def test_no_leak(self):
        echo, declining = Echo(), Unrelated()
        watched = (echo, declining, X)
        before = [sys.getrefcount(obj) for obj in watched]
        for _ in range(10):
            X.sum([0, echo])
            self.assertRaises(TypeError, X.sum, [0, declining])
            self.assertRaises(TypeError, X.sum, [echo, 0.5])
        self.assertEqual([sys.getrefcount(obj) for obj in watched], before)


if __name__ == "__main__":
    run_tests()
