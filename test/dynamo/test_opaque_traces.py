# Owner(s): ["module: dynamo"]

import contextlib
import gc
import logging
from unittest import mock

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._library.opaque_object import register_custom_class
from torch.testing._internal.opaque_tensor import (
    assert_same,
    count_compiles,
    empty_caches,
    Unit,
    unit_tensor,
    UnitTensor,
    with_rule,
)


aten = torch.ops.aten

METRE = Unit()
BASE = {"length": [METRE]}


def is_metre(unit):
    base = BASE["length"][0]
    return unit is base


def neg(x):
    return -x


def scale(t, unit, _):
    return torch.addmm(t, t, t, alpha=unit.offset), unit


class Scaled(with_rule(aten.mm, scale)):
    """Only matrix products, for which Inductor needs no C++ compiler."""


class Named(Unit):
    def __eq__(self, other):
        return self.offset == other.offset

    def __hash__(self):
        return 0


register_custom_class(Named, typ="symbolic")


class TestOpaqueTraces(TestCase):
    def run_neg(self, rule, *units, **options):
        cls = with_rule(aten.neg, rule)
        calls = [[unit_tensor(unit, cls=cls, **options)] for unit in units]
        return count_compiles(neg, *calls)

    @contextlib.contextmanager
    def uncompiled(self, reason=None):
        """Says why a graph has to run as it is, or that none does."""
        log = logging.getLogger("torch._dynamo.opaque_guards")
        with mock.patch.object(log, "warning") as warning:
            yield
        if reason is None:
            warning.assert_not_called()
        else:
            self.assertIn(reason, warning.call_args.args[1])

    def test_is_with_a_global(self):
        def rule(t, unit):
            return t * (10 if is_metre(unit) else 1), unit

        with self.uncompiled("opaque Unit from its stand-in"):
            self.run_neg(rule, METRE, Unit())
            self.assertEqual(self.run_neg(rule, Unit(), Unit(), METRE), [1, 1, 2])

    def test_is_with_a_global_in_the_backward(self):
        cls = with_rule(aten.cos, lambda t, unit: (t + is_metre(unit), unit))
        calls = [[unit_tensor(u, cls=cls, requires_grad=True)] for u in (Unit(), METRE)]
        self.assertEqual(count_compiles(lambda x: x.sin(), *calls), [1, 2])

    def test_is_that_decides_nothing_is_compiled(self):
        def rule(t, unit):
            return t * (10 if is_metre(unit) or unit.factor == 2 else 1), unit

        with self.uncompiled():
            self.assertEqual(self.run_neg(rule, METRE, Unit(), Unit(3)), [1, 1, 2])

    def test_equality_with_a_global_is_compiled(self):
        def rule(t, unit):
            return t * (10 if unit == METRE else 1), unit

        with self.uncompiled():
            self.assertEqual(self.run_neg(rule, METRE, Unit(), METRE), [1, 2, 2])

    def test_new_instances_cost_no_run_of_dispatch(self):
        gc.unfreeze()  # A frozen collector hides which instances are new.
        rule = mock.Mock(side_effect=lambda t, unit: (t + unit.offset, unit))
        cls = with_rule(aten.neg, rule)
        compiled = torch.compile(neg, backend="aot_eager")
        compiled(unit_tensor(cls=cls))
        rule.reset_mock(side_effect=False)
        for _ in range(3):
            compiled(unit_tensor(cls=cls))
        rule.assert_not_called()

    def test_members_that_guard_fn_leaves_out(self):
        for read in (lambda unit: unit.offset, lambda unit: unit.shifted()):
            units = [Unit(offset=offset) for offset in (1, 1, 2)]
            counts = self.run_neg(lambda t, unit: (t + read(unit), unit), *units)
            self.assertEqual(counts, [1, 1, 2])

    def test_members_that_are_not_read_do_not_recompile(self):
        counts = self.run_neg(lambda *pair: pair, Unit(offset=1), Unit(offset=2))
        self.assertEqual(counts, [1, 1])

    def test_state_of_a_member_mutated_in_place(self):
        cls = with_rule(aten.neg, lambda t, unit: (t + unit.offset.by[0], unit))
        x = unit_tensor(Unit(offset=Unit()), cls=cls)
        x.unit.offset.by = [0]
        compiled = torch.compile(neg, backend="aot_eager", fullgraph=True)
        for x.unit.offset.by[0] in (1, 2):
            assert_same(compiled(x), -x)

    def test_comparisons(self):
        cls = with_rule(aten.mul, lambda t, a, b: (t if a == b else -t, a))
        calls = [
            [unit_tensor(Named(offset=name), cls=cls) for name in names]
            for names in ("aa", "bb", "ab")
        ]
        self.assertEqual(count_compiles(lambda x, y: x * y, *calls), [1, 1, 2])

    def test_cache_key_covers_what_is_read(self):
        calls = [[Scaled(torch.eye(32), Unit(offset=n))] for n in (2, 3, 3)]
        with empty_caches() as cache_hits:
            self.assertEqual(cache_hits(lambda x: x.mm(x), *calls), [0, 0, 1])

    def test_result_with_a_global_opaque(self):
        with self.uncompiled("opaque Unit that is not an input"):
            self.run_neg(lambda t, unit: (t, METRE), METRE, Unit(), requires_grad=True)

    def test_result_with_a_new_opaque(self):
        cls = with_rule(aten.neg, lambda t, unit: (t, Unit(unit.factor + 1)))
        compiled = torch.compile(neg, backend="aot_eager", fullgraph=True)
        with self.uncompiled("opaque Unit that is not an input"):
            first, second = (compiled(unit_tensor(cls=cls)).unit for _ in range(2))
        self.assertEqual((type(first), first.factor), (Unit, 3))
        self.assertIsNot(first, second)

    def test_intermediate_with_a_new_opaque_is_compiled(self):
        cls = with_rule(aten.neg, lambda t, unit: (t, Unit()))
        with self.uncompiled():
            count_compiles(lambda x: x * -x, [unit_tensor(cls=cls)])

    def test_in_place_operator_that_replaces_an_opaque(self):
        class Adopting(UnitTensor):
            @classmethod
            def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
                out = super().__torch_dispatch__(func, types, args, kwargs)
                if func is aten.copy_.default:
                    args[0].unit = args[1].unit
                return out

        x, y = unit_tensor(cls=Adopting), unit_tensor(cls=Adopting)
        with self.uncompiled():
            count_compiles(lambda x, y: x.clone().copy_(y), (x, y))
        with self.uncompiled("attribute of an input Adopting"):
            count_compiles(lambda x, y: x.copy_(y), (x, y))


if __name__ == "__main__":
    run_tests()
