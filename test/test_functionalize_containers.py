# Owner(s): ["module: functorch"]


import torch
from torch.testing._internal.common_functionalize import FunctionalizeTestCase
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)


# The type in a schema, how to put a tensor in it and how to get it out.
CONTAINERS = {
    "lists": ("Tensor[][][]", lambda t: [[], [[t]]], lambda p: p[1][0][0]),
    "optionals": ("Tensor?[]?[]", lambda t: [None, [None, t]], lambda p: p[1][1]),
    "dict": ("Dict(str, Tensor)", lambda t: {"k": t}, lambda p: p["k"]),
    "dict_of_lists": ("Dict(int, Tensor[])", lambda t: {3: [t]}, lambda p: p[3][0]),
    "list_of_dicts": ("Dict(str, Tensor)[]", lambda t: [{"k": t}], lambda p: p[0]["k"]),
    "list_of_tuples": ("(int, Tensor)[]", lambda t: [(1, t)], lambda p: p[0][1]),
}


class TestFunctionalizeContainers(FunctionalizeTestCase):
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


instantiate_parametrized_tests(TestFunctionalizeContainers)


if __name__ == "__main__":
    run_tests()
