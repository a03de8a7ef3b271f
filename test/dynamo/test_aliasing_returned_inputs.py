# Owner(s): ["module: dynamo"]

import torch
from torch._dynamo.test_case import run_tests, TestCase


def write_both(inside, outside):
    """The graph can write to the first. The second has history, so it cannot."""
    outside.mul_(2)
    return inside.add_(1)


class TestReturnedInputs(TestCase):
    def test_written_inside_and_outside_the_graph(self):
        def run(f):
            leaf = torch.arange(3.0, requires_grad=True)
            inside, outside = torch.full((3,), 10.0), leaf.clone()
            result = f(inside, outside)
            return result, inside, outside, torch.autograd.grad(outside.sum(), leaf)

        compiled = torch.compile(write_both, backend="aot_eager", fullgraph=True)
        self.assertEqual(run(compiled), run(write_both))


if __name__ == "__main__":
    run_tests()
