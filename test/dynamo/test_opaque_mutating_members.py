# Owner(s): ["module: dynamo"]

import unittest

import torch
from torch._custom_class_base import CustomClassBase
from torch._dynamo.test_case import run_tests, TestCase
from torch._library.opaque_object import MemberType, register_custom_class


class Tickets(CustomClassBase):
    def __init__(self):
        self.issued, self.cached = 0, None

    def issue(self):
        self.issued += 1
        return self.issued

    def price(self):
        if self.cached is None:
            self.cached = 7
        return self.cached


members = dict.fromkeys(["issue", "price"], MemberType.USE_REAL)
register_custom_class(Tickets, typ="symbolic", members=members)


def add_ticket(t, tickets):
    return t.abs() + tickets.issue()


class TestOpaqueMutatingMembers(TestCase):
    def test_method_runs_once_for_each_call(self):
        for fn in (add_ticket, lambda t, tickets: add_ticket(t * 1, tickets) * 1):
            compiled, tickets = torch.compile(fn, backend="aot_eager"), Tickets()
            results = [compiled(torch.zeros(()), tickets).item() for _ in range(3)]
            self.assertEqual((results, tickets.issued), ([1, 2, 3], 3))

    def test_whole_graph_is_refused_before_the_object_changes(self):
        compiled, tickets = torch.compile(add_ticket, fullgraph=True), Tickets()
        with self.assertRaisesRegex(torch._dynamo.exc.Unsupported, "opaque Tickets"):
            compiled(torch.zeros(()), tickets)
        self.assertEqual(tickets.issued, 0)

    @unittest.skipIf(torch.__version__ < "2.7", "any mutation is a graph break there")
    def test_method_that_fills_a_cache_is_compiled(self):
        @torch.compile(backend="aot_eager", fullgraph=True)
        def fn(t, tickets):
            return t + tickets.price()

        self.assertEqual(fn(torch.zeros(()), Tickets()).item(), 7)


if __name__ == "__main__":
    run_tests()
