# Owner(s): ["module: aotdispatch"]

from torch._dynamo.test_case import run_tests
from torch._functorch import config
from torch.testing._internal.common_aliasing import AliasingTestCase
from torch.testing._internal.subclasses import WrapperSubclass


def fn(a):
    a.neg_()
    return a[1 : a.size(0) - 1]


class TestViewsOfWrittenInputs(AliasingTestCase):
    def test_symbolic_view_of_a_slice(self):
        self.check(fn, lambda x: [x[::2]], dynamic=True, uncompiled=1)
        self.check(fn, lambda x: [x[3:9]], dynamic=True, uncompiled=1)

    def test_view_of_a_wrapper_of_a_slice(self):
        self.check(fn, lambda x: [WrapperSubclass(x[3:9])], uncompiled=1)

    @config.patch(view_replay_for_aliased_outputs=False)
    def test_view_of_a_slice_with_replay_turned_off(self):
        self.check(fn, lambda x: [x[::2]], uncompiled=1)

    @config.patch(view_replay_for_aliased_outputs=True)
    def test_other_views_stay_compiled(self):
        self.check(fn, lambda x: [x[::2]])
        self.check(fn, lambda x: [x[:9]], dynamic=True)


if __name__ == "__main__":
    run_tests()
