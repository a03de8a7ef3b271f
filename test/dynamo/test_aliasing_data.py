# Owner(s): ["module: aotdispatch"]

from torch._dynamo.test_case import run_tests
from torch.testing._internal.common_aliasing import AliasingTestCase


def halves(x):
    return x[:12].detach(), x[12:].clone()


class TestReplacedData(AliasingTestCase):
    def test_old_data_is_returned(self):
        def fn(a, b):
            old = a.data
            a.data = b
            return old

        self.check(fn, halves, uncompiled=1)

    def test_view_of_the_old_data_is_returned(self):
        def fn(a, b):
            views = a[1:], a.real, a.data.data
            a.data = b
            return views

        self.check(fn, halves, uncompiled=1)

    def test_swap(self):
        def fn(a, b):
            a.data, b.data = b.data, a.data

        self.check(fn, halves, uncompiled=1)

    def test_old_data_is_written(self):
        def fn(a, b):
            a.data.neg_()
            a.data = b * 2

        self.check(fn, halves, uncompiled=1)

    def test_old_data_is_written_afterwards(self):
        def fn(a, b):
            old = a.data
            a.data = b
            old.neg_()

        self.check(fn, halves, uncompiled=1)

    def test_new_data_is_written(self):
        def fn(a, b):
            a.data = b
            a.neg_()

        self.check(fn, halves, uncompiled=1)

    def test_new_data_is_computed_and_then_written(self):
        def fn(a, b):
            a.data = b + 1
            a.neg_()

        self.check(fn, halves, uncompiled=1)

    def test_input_that_overlaps_a_written_one_is_replaced(self):
        def fn(a, b):
            b.neg_()
            a.data = a + 1

        self.check(fn, lambda x: (x[:4], x[2:6]), uncompiled=1)

    def test_updates_through_data_stay_compiled(self):
        def assign(a, b):
            a.data = a.data - b

        def write(a, b):
            a.data[1:].sub_(b[1:])
            return a + 0

        self.check(assign, halves)
        self.check(write, halves)


if __name__ == "__main__":
    run_tests()
