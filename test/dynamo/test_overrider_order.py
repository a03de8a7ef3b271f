# Owner(s): ["module: dynamo"]

import torch
import torch._dynamo.test_case


class Doubling:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return args[0] * 2


class Tripling:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return args[0] * 3


class OverriderOrderTests(torch._dynamo.test_case.TestCase):
    def check(self, fn):
        args = torch.ones(3), Doubling(), Tripling()
        compiled = torch.compile(fn, backend="eager", fullgraph=True)
        self.assertEqual(compiled(*args), fn(*args))

    def test_leftmost_argument_wins(self):
        self.check(lambda x, a, b: torch.addcmul(x, a, b))

    def test_item_of_a_list_wins_over_a_later_argument(self):
        self.check(lambda x, a, b: torch.ops.aten.index_put.default(x, [a], b))


if __name__ == "__main__":
    from torch._dynamo.test_case import run_tests

    run_tests()
