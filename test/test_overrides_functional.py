# Owner(s): ["module: __torch_function__"]

import inspect

import torch
import torch._dynamo
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import get_overridable_functions, TorchFunctionMode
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
        calls.append((func, types, (*args, *(kwargs or {}).values())))
        return "recorded"

    def __bool__(self):
        raise AssertionError("the overrider was read as a bool")


class Declining:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        calls.append(cls)
        return NotImplemented


class Doubling:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return args[0] * 2


class Sub(Tensor):
    pass


R = Recorder()
X = torch.arange(8.0).reshape(1, 2, 2, 2)


def written_in_python(namespace):
    return [
        subtest(func, name=func.__name__)
        for func in dict.fromkeys(get_overridable_functions()[namespace])
        if inspect.isfunction(func) and "has_torch_function" in inspect.getsource(func)
    ]


@instantiate_parametrized_tests
class TestOverridersInPythonFunctions(TestCase):
    def setUp(self):
        super().setUp()
        calls.clear()

    def assertDispatched(self, result, func, overrider=R):
        self.assertIs(result, "recorded")
        ((called, types, values),) = calls
        self.assertIs(called, func)
        self.assertTrue(set(types) - {Tensor} == {Recorder})
        self.assertTrue(any(value is overrider for value in values))
        calls.clear()

    @parametrize("func", written_in_python(F))
    def test_every_parameter(self, func):
        parameters = inspect.signature(func).parameters
        required = {name: X for name, p in parameters.items() if p.default is p.empty}
        for name in parameters:
            self.assertDispatched(func(**{**required, name: R}), func)

    @parametrize(
        "func, call",
        [
            subtest((F.max_pool2d, lambda f: f(X, 2, return_indices=R)), "pool_flag"),
            subtest((F.max_pool2d, lambda f: f(X, R)), "pool_size"),
            subtest((torch.unique, lambda f: f(X, return_inverse=R)), "unique"),
            subtest((torch.lu, lambda f: f(X, get_infos=R)), "lu"),
            subtest((torch.norm, lambda f: f(X, p=R)), "norm"),
            subtest((torch.split, lambda f: f(X, R)), "split"),
            subtest((torch.cdist, lambda f: f(X, X, compute_mode=R)), "cdist"),
            subtest((Tensor.norm, lambda f: f(X, dim=R)), "norm_method"),
            subtest((Tensor.split, lambda f: f(X, 1, R)), "split_method"),
            subtest((Tensor.unflatten, lambda f: f(X, 1, R)), "unflatten_method"),
        ],
    )
    def test_others(self, func, call):
        self.assertDispatched(call(func), func)

    def test_list_items(self):
        for func, sizes in ((F.pad, (1, R)), (F.interpolate, [R, 4])):
            self.assertDispatched(func(X, sizes), func, sizes)

    def test_types(self):
        F.dropout(X, p=R)
        self.assertTrue(calls[0][1] == (Recorder,))

    def test_function_of_ones_own(self):
        def scale(x, factor):
            return torch.overrides.handle_torch_function(scale, (x,), x, factor)

        self.assertIs(scale(Declining(), R), "recorded")
        self.assertIs(calls[0], Declining)
        with self.assertRaisesRegex(TypeError, "no implementation found"):
            scale(Declining(), 2)

    def test_order(self):
        self.assertIs(F.layer_norm(X, [Declining()], weight=R), "recorded")
        self.assertIs(calls[0], Declining)
        self.assertTrue(calls[1][1] == (Declining, Recorder))
        with self.assertRaisesRegex(TypeError, "no implementation found"):
            F.dropout(X, p=Declining())

    def test_beside_a_tensor_subclass(self):
        self.assertIs(F.relu(X.as_subclass(Sub), inplace=R), "recorded")
        self.assertTrue(calls[0][1] == (Sub, Recorder))

    def test_tensor_subclass_is_read_as_a_number(self):
        slope = torch.tensor(0.5).as_subclass(Sub)
        self.assertIs(type(F.leaky_relu(X, slope)), Tensor)

    def test_mode_comes_first(self):
        seen = []

        class Passing(TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                seen.append((func, len(calls)))
                return func(*args, **(kwargs or {}))

        with Passing():
            result = F.dropout(X, p=R)
        self.assertDispatched(result, F.dropout)
        self.assertTrue(seen == [(F.dropout, 0)])

    def test_disabled(self):
        with torch._C.DisableTorchFunctionSubclass(), self.assertRaises(TypeError):
            F.dropout(X, p=R)
        self.assertEqual(calls, [])

    def test_fx(self):
        def fn(p, training):
            return F.dropout(X, p, training)

        self.assertEqual(torch.fx.symbolic_trace(fn)(1.0, False), X)
        self.assertEqual(torch.fx.symbolic_trace(fn)(1.0, True), X * 0)

    def test_script_compiles_the_check_away(self):
        for func in (F.relu, F.dropout):
            scripted = torch.jit.script(func)
            self.assertNotIn("has_torch_function", str(scripted.graph))
        self.assertEqual(scripted(X, training=False), X)

    def test_compile(self):
        def fn(x, flag):
            found = torch._C._find_overriders(x, (1, flag))
            return F.relu(x, inplace=flag) + len(found)

        compiled = torch.compile(fn, backend="eager", fullgraph=True)
        self.assertEqual(compiled(X, False), X)
        self.assertEqual(compiled(X, Doubling()), X * 2 + 1)


if __name__ == "__main__":
    run_tests()
