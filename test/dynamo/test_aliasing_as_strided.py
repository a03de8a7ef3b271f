# Owner(s): ["module: aotdispatch"]

from torch._dynamo.test_case import run_tests
from torch.testing._internal.common_aliasing import AliasingTestCase


def write(x):
    x.as_strided((3,), (1,), 2).neg_()


class TestAsStrided(AliasingTestCase):
    def test_write_outside_an_input(self):
        self.check(write, lambda x: [x[:3]], uncompiled=1)
        self.check(write, lambda x: [x[4:]], uncompiled=1)
        self.check(write, lambda x: [x[::2]], uncompiled=1)

    def test_write_inside_an_input_stays_compiled(self):
        self.check(write, lambda x: [x], lambda x: [x[:5]])

    def test_input_moves_on_a_later_call(self):
        self.check(write, lambda x: [x[:8]], lambda x: [x[4:12]], uncompiled=1)

    def test_input_shrinks_on_a_later_call(self):
        calls = [lambda x: [x[:8]], lambda x: [x[:3]]]
        self.check(write, *calls, uncompiled=1, dynamic=True)

    def test_read_outside_a_written_input(self):
        def fn(x):
            x.neg_()
            return x.as_strided((6,), (1,)) + 0

        self.check(fn, lambda x: [x[:3]], uncompiled=1)

    def test_read_reaches_another_input_that_is_written(self):
        def fn(a, b):
            a.neg_()
            return b.as_strided((6,), (1,)) + 0

        self.check(fn, lambda x: (x[4:8], x[:4]), uncompiled=1)
        self.check(fn, lambda x: (x[4:8].clone(), x[:4]))

    def test_write_whose_out_of_place_form_has_other_strides(self):
        def fn(x):
            y = x.view(4, 6) * 2
            y.t().tril_()
            return y.as_strided((5,), (2,), 1) + 0

        self.check(fn, lambda x: [x], uncompiled=None)

    def test_write_to_an_intermediate_stays_compiled(self):
        def fn(x):
            y = x * 2
            y.add_(1)
            write(y)
            return y

        self.check(fn, lambda x: [x[3:]])


if __name__ == "__main__":
    run_tests()
