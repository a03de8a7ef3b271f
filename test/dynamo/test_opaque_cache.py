# Owner(s): ["module: dynamo"]

import torch
from torch._custom_class_base import CustomClassBase
from torch._dynamo.test_case import run_tests, TestCase
from torch._library.opaque_object import MemberType, register_custom_class
from torch.testing._internal.opaque_tensor import empty_caches, Unit, with_rule


# Only matrix products, for which Inductor needs no C++ compiler.
def scale(t, first, second):
    return torch.addmm(t, t, t, alpha=second.factor), second


class Scaled(with_rule(torch.ops.aten.mm, scale)):
    pass


class Table(CustomClassBase):
    def __init__(self, factor):
        self.factor, self.stored = factor, torch.tensor(factor)


register_custom_class(
    Table,
    typ="symbolic",
    guard_fn=lambda table: [table.stored],
    members={"factor": MemberType.USE_REAL},
)


def matrix(unit):
    return Scaled(torch.eye(32).roll(1, 0) / 2, unit)


class TestOpaqueCache(TestCase):
    def test_key_covers_guard_fn_and_sharing(self):
        shared = Unit()
        units = [
            (shared, shared),
            (Unit(), Unit()),
            (Unit(), Unit(3)),
            (Unit(), Unit()),
        ]
        with empty_caches() as cache_hits:
            calls = [list(map(matrix, pair)) for pair in units]
            self.assertEqual(cache_hits(lambda x, y: x.mm(y), *calls), [0, 0, 0, 1])

    def test_guard_fn_that_gives_a_tensor_is_not_cached(self):
        calls = [[matrix(Table(factor))] for factor in (2, 3)]
        with empty_caches() as cache_hits:
            self.assertEqual(cache_hits(lambda x: x.mm(x), *calls), [0, 0])


if __name__ == "__main__":
    run_tests()
