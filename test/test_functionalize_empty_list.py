# Owner(s): ["module: functorch"]


import torch
from torch.testing._internal.common_functionalize import FunctionalizeTestCase, numbers
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)


class TestFunctionalizeEmptyList(FunctionalizeTestCase):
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
