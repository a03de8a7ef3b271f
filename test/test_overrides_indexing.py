# Owner(s): ["module: __torch_function__"]

import weakref

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    subtest,
    TestCase,
)


calls = []


class Recorder:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        calls.append((func, types, args))
        return "recorded"


class RecorderInt(Recorder, int):
    pass


class RecorderList(Recorder, list):
    pass


class RecorderTuple(Recorder, tuple):
    __slots__ = ()


class Declining:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return NotImplemented


R = Recorder()

INDICES = [
    subtest(index, name=name)
    for name, index in {
        "start": slice(R, 2),
        "stop": slice(R),
        "step": slice(0, 2, R),
        "slice_in_tuple": (None, ..., slice(1, R)),
        "slice_in_list": [0, slice(R)],
        "int_subclass_bound": slice(RecorderInt(1)),
        "list_item": [1, R],
        "long_list_item": [0] * 40 + [R],
        "nested_list_item": (0, [[0, 1], [1, R]]),
        "nested_tuple_item": (0, (1, R)),
        "list_subclass": RecorderList([[0], [1]]),
        "tuple_subclass": RecorderTuple((0, 1)),
    }.items()
]


@instantiate_parametrized_tests
class TestOverriderInIndex(TestCase):
    def setUp(self):
        super().setUp()
        calls.clear()
        self.x = torch.arange(12.0).reshape(3, 4)

    @parametrize("index", INDICES)
    def test_getitem(self, index):
        self.assertEqual(self.x[index], "recorded")
        ((func, _, args),) = calls
        self.assertIs(func, Tensor.__getitem__)
        self.assertIs(args[1], index)

    @parametrize("index", INDICES)
    def test_setitem(self, index):
        self.x[index] = -1
        ((func, _, args),) = calls
        self.assertIs(func, Tensor.__setitem__)
        self.assertIs(args[1], index)
        self.assertEqual(self.x, torch.arange(12.0).reshape(3, 4))

    def test_lone_overrider_arrives_in_a_tuple(self):
        for index in (R, RecorderInt(1)):
            self.assertEqual(self.x[index], "recorded")
            self.assertTrue(calls.pop()[2][1] == (index,))

    def test_any_value_can_be_assigned(self):
        self.x[:R] = "text"
        self.assertEqual(calls[0][2][2], "text")

    def test_order(self):
        class Sub(Tensor):
            pass

        class Value(Declining):
            pass

        self.x.as_subclass(Sub)[: RecorderInt(1), [0, R]] = Value()
        ((_, types, _),) = calls
        self.assertTrue(types == (Sub, RecorderInt, Recorder, Value))

    def test_all_decline(self):
        with self.assertRaisesRegex(TypeError, "returned NotImplemented"):
            self.x[: Declining()]

    def test_mode_comes_first(self):
        class Mode(TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                calls.append(types)
                return func(*args)

        with Mode():
            self.x[:R]
        self.assertEqual(len(calls), 2)
        self.assertTrue(calls[0] == (Recorder,))

    def test_disabled(self):
        with torch._C.DisableTorchFunctionSubclass():
            self.assertEqual(self.x[: RecorderInt(2)], self.x[:2])
            with self.assertRaisesRegex(TypeError, "slice indices"):
                self.x[:R]
            with self.assertRaisesRegex(TypeError, "not a valid index"):
                self.x[0, R]
            with self.assertRaisesRegex(TypeError, "not a valid index"):
                self.x[:, [0, R]] = 1
            with self.assertRaises(IndexError):
                self.x[object()]
        self.assertEqual(calls, [])

    def test_tensor_subclass_as_a_bound(self):
        class Sub(Tensor):
            pass

        self.assertIs(type(self.x[: torch.tensor(2).as_subclass(Sub)]), Tensor)

    def test_fx_proxy(self):
        def fn(t):
            return self.x[:, : t.size(0)], self.x[[0, t.size(0)]]

        traced = torch.fx.symbolic_trace(fn)
        for length in (1, 2):
            self.assertEqual(traced(torch.ones(length)), fn(torch.ones(length)))

    def test_override_empties_the_list(self):
        class Emptying:
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                rows.clear()
                self.assertIsNotNone(later())
                return NotImplemented

        rows = [Emptying(), Recorder()]
        later = weakref.ref(rows[1])
        self.assertEqual(self.x[rows], "recorded")
        self.assertIsNone(later())

    def test_list_contains_itself(self):
        rows = []
        rows += [rows, rows]
        with self.assertRaisesRegex(TypeError, "self-referential"):
            self.x[:, rows]


if __name__ == "__main__":
    run_tests()
