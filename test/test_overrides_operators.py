# Owner(s): ["module: __torch_function__"]

import weakref

import torch
from torch.testing._internal.common_utils import run_tests, TestCase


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


aten = torch.ops.aten
X = torch.arange(24.0).reshape(2, 3, 4)


class TestOverriderInOperatorCall(TestCase):
    def test_order_in_nested_lists(self):
        with torch.library._scoped_library("_test_overriders", "FRAGMENT") as lib:
            lib.define("tabulate(int[][] rows, str[] names) -> Tensor")
            op = torch.ops._test_overriders.tabulate
            _, types, _, _ = op([[1], [2, Unrelated()]], ["a", Echo()])
        self.assertTrue(types == (Unrelated, Echo))

    def test_order(self):
        _, types, _, _ = aten.view(X, [Unrelated(), 1, Echo(), Other(), Echo()])
        self.assertTrue(types == (Unrelated, Other, Echo))

    def test_refused_when_disabled(self):
        with torch._C.DisableTorchFunctionSubclass():
            with self.assertRaisesRegex(TypeError, "Expected a value of type"):
                aten.flip.default(X, [0, Echo()])
            with self.assertRaisesRegex(TypeError, "failed to match any schema"):
                aten.sum(X, dtype=Echo())
            with self.assertRaisesRegex(RuntimeError, "Expected a value of type"):
                aten.flip.default(X, [0, object()])

    def test_tensor_subclass(self):
        self.assertIs(type(aten.cat([X, X.as_subclass(Sub)])), Sub)
        six = torch.tensor(6).as_subclass(Sub)
        self.assertIs(type(aten.view(X, [4, six])), torch.Tensor)

    def test_list_is_emptied_during_the_search(self):
        class Emptying(int):
            def __getattr__(self, name):
                sizes.clear()
                raise AttributeError(name)

        sizes = [1, Echo(), Emptying(1), Unrelated()]
        first = weakref.ref(sizes[1])
        self.assertTrue(aten.view(X, sizes)[1] == (Echo, Unrelated))
        self.assertIsNone(first())

    def test_list_contains_itself(self):
        dims = [0]
        dims += [dims, dims]
        with self.assertRaisesRegex(RuntimeError, "Expected a value of type"):
            aten.flip.default(X, dims)


if __name__ == "__main__":
    run_tests()
