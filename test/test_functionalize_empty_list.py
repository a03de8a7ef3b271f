# Owner(s): ["module: functorch"]

import math

import torch
from torch.func import functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
    TestCase,
)


def numbers(*shape):
    return torch.arange(float(math.prod(shape))).view(shape).clone()


class TestFunctionalizeEmptyList(TestCase):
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

    @parametrize(
        "type_,value",
        [("Tensor[]", []), ("Tensor?[]", [None])],
        name_fn=lambda _, value: f"length_{len(value)}",
    )
    def test_result_is_wrapped(self, type_, value):
        with torch.library._scoped_library("empty_list", "FRAGMENT") as lib:
            lib.define(f"make({type_} parts) -> Tensor")
            lib.impl("make", lambda parts: numbers(6), "CompositeExplicitAutograd")
            self.check(lambda x: torch.ops.empty_list.make(value).add_(x[1]))


instantiate_parametrized_tests(TestFunctionalizeEmptyList)


if __name__ == "__main__":
    run_tests()
