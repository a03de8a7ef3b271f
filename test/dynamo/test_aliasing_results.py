# Owner(s): ["module: aotdispatch"]

import torch
from torch._dynamo.test_case import run_tests
from torch.testing._internal.common_aliasing import AliasingTestCase


class TestResultsChangedInPlace(AliasingTestCase):
    def check_write(self, fn):
        def gradient(run):
            x = torch.arange(6.0).view(2, 3).requires_grad_()
            outputs = run(x)
            outputs[0].mul_(3)
            return outputs, torch.autograd.grad(sum(t.sum() for t in outputs), x)

        torch._dynamo.reset()
        compiled = torch.compile(fn, backend="aot_eager", fullgraph=True)
        self.assertEqual(gradient(compiled), gradient(fn))

    def test_reshaped_result_can_be_written(self):
        self.check_write(lambda x: [x.sin().unsqueeze_(1)])
        self.check_write(lambda x: [x.sin().t_()])

    def test_result_written_through_a_view_can_be_written(self):
        def fn(x):
            y = x.sin()
            y.view(-1).add_(1)
            return [y]

        self.check_write(fn)

    def test_views_of_such_a_result_can_be_written(self):
        def fn(x):
            y = x.sin()
            y.view(-1).add_(1)
            return y[0], y[:, 1]

        self.check_write(fn)

    def test_write_to_a_saved_result_is_noticed(self):
        for fn in (lambda x: x.clone().t_().exp_(), lambda x: x.exp().view(-1)):
            torch._dynamo.reset()
            for run in (fn, torch.compile(fn, backend="aot_eager")):
                result = run(torch.ones(2, 3, requires_grad=True)).mul_(3)
                with self.assertRaisesRegex(RuntimeError, "modified by an inplace"):
                    result.sum().backward()


if __name__ == "__main__":
    run_tests()
