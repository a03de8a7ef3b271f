# Owner(s): ["module: __torch_function__"]

import torch
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


class Echo:
    """Answers every call with a description of it."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func, types, args, kwargs or {}


class Failing:
    calls = 0

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        cls.calls += 1
        raise RuntimeError("from the override")


class Sub(torch.Tensor):
    pass


aten = torch.ops.aten
X = torch.arange(24.0).reshape(2, 3, 4)


@instantiate_parametrized_tests
class TestOverriderInOperatorList(TestCase):
    @parametrize("position", range(3))
    def test_any_position(self, position):
        dims = [0, 1, 2]
        dims[position] = Echo()
        for op in (aten.flip, aten.flip.default):
            for result in (op(X, dims), op(X, tuple(dims)), op(X, dims=dims)):
                self.assertIs(result[0], op)
                self.assertTrue(result[1] == (Echo,))

    def test_after_none(self):
        self.assertIs(aten.index(X, [None, Echo()])[0], aten.index)

    def test_custom_operator_with_nested_lists(self):
        with torch.library._scoped_library("_test_overriders", "FRAGMENT") as lib:
            lib.define("tabulate(int[][] rows) -> Tensor")
            op = torch.ops._test_overriders.tabulate
            self.assertIs(op([[1], [2, Echo()]])[0], op)

    def test_beside_a_subclass_or_a_mode(self):
        self.assertIs(aten.flip(X.as_subclass(Sub), [0, Echo()])[0], aten.flip)
        with torch.device("cpu"):
            self.assertIs(aten.flip(X, [0, Echo()])[0], aten.flip)

    @parametrize("position", range(2))
    def test_override_that_raises_runs_once(self, position):
        dims = [0, 1]
        dims[position], Failing.calls = Failing(), 0
        with self.assertRaisesRegex(RuntimeError, "from the override"):
            aten.flip(X, dims)
        self.assertEqual(Failing.calls, 1)

    def test_overriders_that_decline(self):
        class Declining:
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                return NotImplemented

        self.assertIs(aten.flip(X, [0, Declining(), Echo()])[0], aten.flip)
        with self.assertRaisesRegex(TypeError, "returned NotImplemented"):
            aten.flip(X, [0, Declining()])

    def test_other_errors_are_kept(self):
        dims = [0, object()]
        dims.append(dims)
        with self.assertRaisesRegex(RuntimeError, "Expected a value of type"):
            aten.flip.default(X, dims)


if __name__ == "__main__":
    run_tests()
