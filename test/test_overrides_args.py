# Owner(s): ["module: __torch_function__"]

import inspect
import sys
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    subtest,
    TestCase,
)
from torch.testing._internal.generated.annotated_fn_args import annotated_args


class Echo:
    """Answers every call with a description of it."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func, types, args, kwargs or {}


class Deferred:
    """Repeats the call with the value that it holds."""

    def __init__(self, value):
        self.value = value

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        def resolve(arg):
            return arg.value if isinstance(arg, cls) else arg

        kwargs = {name: resolve(arg) for name, arg in (kwargs or {}).items()}
        return func(*map(resolve, args), **kwargs)


def decliner(name, asked, base=object):
    def decline(cls, func, types, args=(), kwargs=None):
        asked.append(cls.__name__)
        return NotImplemented

    return type(name, (base,), {"__torch_function__": classmethod(decline)})


def echoing(value):
    return type("Echoing", (Echo, type(value)), {})(value)


ECHO = Echo()
X = torch.arange(12.0).reshape(3, 4)

CALLS = [
    subtest(call, name=name)
    for name, call in {
        "int": partial(torch.triu, X, ECHO),
        "int_by_keyword": partial(Tensor.triu, X, diagonal=ECHO),
        "int_by_numpy_name": partial(torch.cumprod, X, axis=ECHO),
        "symint": partial(torch.repeat_interleave, X, 2, output_size=ECHO),
        "float": partial(Tensor.uniform_, X, 0.0, ECHO),
        "bool": partial(torch.argsort, X, descending=ECHO),
        "scalar": partial(torch.sub, X, X, alpha=ECHO),
        "str": partial(torch.linalg.eigh, X, ECHO),
        "dtype": partial(torch.mean, X, dtype=ECHO),
        "device": partial(torch.zeros_like, X, device=ECHO),
        "layout": partial(torch.eye, 2, layout=ECHO),
        "memory_format": partial(Tensor.half, X, memory_format=ECHO),
        "generator": partial(torch.bernoulli, X, generator=ECHO),
        "storage": partial(Tensor.set_, X, ECHO, 0, (1,)),
        "stream": partial(Tensor.record_stream, X, ECHO),
        "dimname": partial(torch.transpose, X, "rows", ECHO),
        "dimname_list": partial(torch.ones, 2, names=ECHO),
        "int_list": partial(torch.roll, X, ECHO),
        "symint_list": partial(Tensor.repeat, X, ECHO),
        "float_list": partial(torch.histogramdd, X, [2] * 4, range=ECHO),
        "scalar_list": partial(torch._foreach_mul, [X], scalars=ECHO),
        "tensor_list": partial(torch.vstack, ECHO),
        "functional": partial(F.avg_pool1d, X, 2, ceil_mode=ECHO),
        "fft": partial(torch.fft.rfft, X, norm=ECHO),
        "special": partial(torch.special.multigammaln, X, ECHO),
        "tensor": partial(torch.tensor, 1, requires_grad=ECHO),
        "sparse": partial(torch.sparse_csr_tensor, [0], [], [], ECHO),
        "stride": partial(Tensor.stride, X, ECHO),
        "to": partial(Tensor.to, X, torch.int8, ECHO),
        "torch_device": partial(torch.device, "cpu", ECHO),
    }.items()
]

GUARDS = [
    subtest(torch._C.DisableTorchFunction, name="all"),
    subtest(torch._C.DisableTorchFunctionSubclass, name="subclass"),
]


@instantiate_parametrized_tests
class TestOverriderAsArgument(TestCase):
    @parametrize("call", CALLS)
    def test_dispatches(self, call):
        func, types, args, kwargs = call()
        self.assertIs(func, call.func)
        self.assertTrue(types == (Echo,))
        self.assertEqual(list(map(id, args)), list(map(id, call.args)))
        self.assertTrue(kwargs == call.keywords)

    @parametrize("guard", GUARDS)
    @parametrize("call", CALLS)
    def test_refused_when_disabled(self, call, guard):
        with guard(), self.assertRaises(TypeError):
            call()

    def test_every_generated_binding(self):
        values = {"Tensor": X, "TensorList": [X]}
        tried = 0
        for func, params in annotated_args.items():
            native = inspect.isbuiltin(func) or inspect.ismethoddescriptor(func)
            if not native or all(p["simple_type"] in values for p in params):
                continue
            args, kwargs = [], {}
            if inspect.ismethoddescriptor(func):
                params = sorted(params, key=lambda p: p["name"] != "self")
            for param in params:
                value = values.get(param["simple_type"].rstrip("?"), ECHO)
                if param["is_kwarg_only"] == "True":
                    kwargs[param["name"]] = value
                else:
                    args.append(value)
            if any(value is ECHO for value in (*args, *kwargs.values())):
                self.assertTrue(func(*args, **kwargs)[1] == (Echo,), func)
                tried += 1
        self.assertGreater(tried, 500)

    def test_subclass_of_the_declared_type(self):
        calls = [
            partial(torch.triu, X, echoing(1)),
            partial(torch.sub, X, X, alpha=echoing(2.0)),
            partial(F.gelu, X, approximate=echoing("tanh")),
            partial(torch.reshape, X, echoing((2, 6))),
            partial(torch.cat, echoing([X, X])),
        ]
        for call in calls:
            self.assertIs(call()[0], call.func)
            with torch._C.DisableTorchFunctionSubclass():
                self.assertIsInstance(call(), Tensor)

    def test_redispatch(self):
        result = X.sum(Deferred(1), Deferred(True), dtype=Deferred(torch.int32))
        self.assertEqual(result, X.sum(1, True, dtype=torch.int32))

    def test_fx_proxy(self):
        def fn(t):
            return torch.triu(X, t.size(0)) + torch.ones(4, dtype=t.dtype)

        t = torch.ones(2, dtype=torch.float64)
        self.assertEqual(torch.fx.symbolic_trace(fn)(t), fn(t))

    def test_order(self):
        asked = []
        First, Second = decliner("First", asked), decliner("Second", asked)
        Derived = decliner("Derived", asked, base=Second)
        with self.assertRaisesRegex(TypeError, "returned NotImplemented"):
            torch.topk(X, First(), Second(), sorted=First(), largest=Derived())
        self.assertEqual(asked, ["First", "Derived", "Second"])

    def test_mode_comes_first(self):
        seen = []

        class Mode(TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                seen.append(types)
                return NotImplemented

        with Mode():
            result = torch.triu(X, ECHO)
            with self.assertRaisesRegex(TypeError, "must be int, not object"):
                torch.triu(X, object())
        self.assertIs(result[0], torch.triu)
        self.assertTrue(seen == [(Echo,)])

    def test_not_overriders(self):
        class OptedOut(Echo):
            __torch_function__ = torch._C._disabled_torch_function_impl

        class Touchy:
            def __getattr__(self, name):
                raise ValueError(name)

        for value in (OptedOut(), Touchy(), Echo, Tensor):
            with self.assertRaisesRegex(TypeError, "must be int"):
                torch.triu(X, value)

    def test_rest_of_the_call_is_checked(self):
        with self.assertRaisesRegex(TypeError, "unexpected keyword"):
            torch.triu(X, ECHO, upper=True)
        with self.assertRaisesRegex(TypeError, "must be bool"):
            torch.topk(X, ECHO, 0, "yes")

    def test_bindings_that_do_not_dispatch(self):
        calls = [
            partial(X.new_tensor, 1, dtype=ECHO),
            partial(X.type, ECHO),
            partial(torch.finfo, ECHO),
            partial(torch.range, 0, 1, layout=ECHO),
            partial(torch.frombuffer, bytearray(1), dtype=torch.int8, count=ECHO),
            partial(torch.nested.nested_tensor, [X], dtype=ECHO),
            partial(torch.Generator, device=ECHO),
        ]
        for call in calls:
            with self.assertRaises(TypeError):
                call()

    def test_tensor_subclass_is_not_an_overrider(self):
        class Sub(Tensor):
            pass

        one = torch.tensor(1).as_subclass(Sub)
        self.assertIs(type(torch.triu(X, one)), Tensor)
        with self.assertRaises(TypeError):
            torch.mean(X, dtype=one)

    def test_set_(self):
        asked = []
        source = X.as_subclass(decliner("Sub", asked, base=Tensor))
        self.assertEqual(torch.empty(0).set_(source), X)
        self.assertEqual(torch.empty(0).set_(source, 4, (4,)), X[1])
        self.assertEqual(asked, [])

        self.assertEqual(torch.empty(0).set_(Deferred(X)), X)
        storage = Deferred(X.untyped_storage())
        self.assertEqual(torch.empty(0).set_(storage, 4, Deferred((4,))), X[1])

        self.assertIs(source.set_(X, ECHO, (4,))[0], Tensor.set_)
        self.assertEqual(asked, ["Sub"])

    def test_lookup_changes_a_tensor_list(self):
        class Meddling:
            def __getattr__(self, name):
                tensors[1] = None
                return getattr(Echo, name)

        tensors = [Meddling(), X]
        self.assertIs(torch.cat(tensors)[0], torch.cat)

    def test_no_leak(self):
        class Raising:
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                raise ZeroDivisionError

        raising = Raising()
        watched = (ECHO, raising, X, Tensor)
        before = [sys.getrefcount(obj) for obj in watched]
        for _ in range(10):
            X.is_contiguous(memory_format=ECHO)
            torch.cat([X, ECHO], ECHO)
            self.assertRaises(ZeroDivisionError, torch.cat, [X, raising], ECHO)
        self.assertEqual([sys.getrefcount(obj) for obj in watched], before)


if __name__ == "__main__":
    run_tests()
