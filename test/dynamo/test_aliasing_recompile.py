# Owner(s): ["module: aotdispatch"]

import shutil
import unittest

import torch
import torch._functorch.config
import torch._inductor.config
from torch._dynamo.test_case import run_tests
from torch._dynamo.utils import counters
from torch._inductor.utils import fresh_inductor_cache
from torch.testing._internal.common_aliasing import AliasingTestCase


def fn(a, b):
    a.neg_()
    return b * 2


def overlapping(x):
    return x[:4], x[1:5]


def apart(x):
    return x[:4], x[:4].clone()


class TestSeparatedInputs(AliasingTestCase):
    def test_inputs_that_separate_are_compiled_again(self):
        self.check(fn, overlapping, apart, apart)
        self.assertEqual(counters["aot_autograd"]["total"], 2)

    @unittest.skipIf(not shutil.which("g++"), "Inductor needs a C++ compiler")
    @torch._functorch.config.patch(enable_autograd_cache=True)
    @torch._inductor.config.patch({"fx_graph_cache": True, "cpp.vec_isa_ok": False})
    def test_cache_tells_aliased_inputs_apart_and_keeps_the_check(self):
        with fresh_inductor_cache():
            self.check(fn, overlapping, apart, backend="inductor")
            self.assertEqual(counters["aot_autograd"]["autograd_cache_miss"], 2)
            self.check(fn, apart, overlapping, backend="inductor", uncompiled=1)
            self.assertEqual(counters["aot_autograd"]["autograd_cache_hit"], 1)
            self.check(fn, overlapping, apart, backend="inductor")
            self.assertEqual(counters["aot_autograd"]["autograd_cache_hit"], 2)


if __name__ == "__main__":
    run_tests()
