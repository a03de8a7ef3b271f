# Owner(s): ["module: functorch"]

import math

import torch
from torch.func import functionalize, grad, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


def numbers(*shape):
    return torch.arange(float(math.prod(shape))).view(shape).clone()


# The type in a schema, how to put a tensor in it and how to get it out.
CONTAINERS = {
    "lists": ("Tensor[][][]", lambda t: [[], [[t]]], lambda p: p[1][0][0]),
    "optionals": ("Tensor?[]?[]", lambda t: [None, [None, t]], lambda p: p[1][1]),
    "dict": ("Dict(str, Tensor)", lambda t: {"k": t}, lambda p: p["k"]),
    "dict_of_lists": ("Dict(int, Tensor[])", lambda t: {3: [t]}, lambda p: p[3][0]),
    "list_of_dicts": ("Dict(str, Tensor)[]", lambda t: [{"k": t}], lambda p: p[0]["k"]),
    "list_of_tuples": ("(int, Tensor)[]", lambda t: [(1, t)], lambda p: p[0][1]),
}


class TestFunctionalizeContainers(TestCase):
    def check(self, f, make_inputs=lambda: [numbers(4, 6)], remove="mutations"):
        def run(fn):
            inputs = make_inputs()
            storages = [t.untyped_storage() for t in inputs]
            outputs = fn(*inputs)
            return outputs, inputs, [torch.empty(0).set_(s) for s in storages]

        expected = run(f)
        functional = functionalize(f, remove=remove)
        for fn in (functional, make_fx(functional)(*make_inputs())):
            self.assertEqual(run(fn), expected, exact_stride=remove == "mutations")

    def define(self, schema, kernel):
        scope = torch.library._scoped_library("containers", "FRAGMENT")
        lib = scope.__enter__()
        self.addCleanup(scope.__exit__, None, None, None)
        lib.impl(lib.define("op" + schema), kernel, "CompositeExplicitAutograd")
        return torch.ops.containers.op.default

    @parametrize("kind", list(CONTAINERS))
    def test_argument_and_result(self, kind):
        type_, pack, unpack = CONTAINERS[kind]

        def kernel(packed):
            self.assertFalse(torch._is_functional_tensor(unpack(packed)))
            return pack(unpack(packed) * 2)

        op = self.define(f"({type_} packed) -> ({type_})", kernel)

        def f(x):
            y = x + 1
            y[0].neg_()
            return unpack(op(pack(y))).add_(x)

        self.check(f)

    @parametrize("transform", [grad, vmap], name_fn=lambda t: t.__name__)
    def test_other_transforms_refuse_dicts(self, transform):
        op = self.define("(Dict(str, Tensor) d) -> Tensor", lambda d: d["k"].sum())
        with self.assertRaisesRegex(RuntimeError, "takes or returns a dict"):
            transform(lambda x: op({"k": x}))(numbers(3))

    def test_grad_refuses_returned_dict(self):
        op = self.define("(Tensor x) -> Dict(str, Tensor)", lambda x: {"k": x.sum()})
        with self.assertRaisesRegex(RuntimeError, "takes or returns a dict"):
            grad(lambda x: op(x)["k"])(numbers(3))


instantiate_parametrized_tests(TestFunctionalizeContainers)


if __name__ == "__main__":
    run_tests()
