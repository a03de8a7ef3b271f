# Owner(s): ["module: aotdispatch"]

from torch._dynamo.test_case import run_tests
from torch.testing._internal.common_aliasing import AliasingTestCase


class TestViewReplay(AliasingTestCase):
    def test_view_of_a_merged_input(self):
        def fn(a, b):
            a.neg_()
            return b[:2], a[1::2]

        for grad in (False, True):
            self.check(fn, lambda x: (x, x[3:]), requires_grad=grad)
        self.check(fn, lambda x: (x[2:9], x[5:]))

    def test_views_of_an_intermediate_beside_merged_inputs(self):
        def fn(a, b, c):
            b.neg_()
            y = a * c
            return y[:2], y[1:]

        self.check(fn, lambda x: (x[:4] * 2, x[:4], x[2:6]), requires_grad=True)

    def test_views_of_an_intermediate_reshaped_in_place(self):
        def fn(x):
            y = x * 2
            row = y[0]
            y.t_()
            return row, y[0], y

        self.check(fn, lambda x: [x[:9].view(3, 3)], requires_grad=True)


if __name__ == "__main__":
    run_tests()
