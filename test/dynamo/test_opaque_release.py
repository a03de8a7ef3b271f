# Owner(s): ["module: dynamo"]

import gc
import logging
import weakref
from unittest import mock

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing._internal.opaque_tensor import unit_tensor


def run_once(fn):
    x = unit_tensor(requires_grad=True)
    fn(x).backward(unit_tensor(x.unit))
    return weakref.ref(x.unit)


def compiled(backend, dynamic=False):
    return torch.compile(
        lambda x: x.sin() * x, backend=backend, dynamic=dynamic, fullgraph=True
    )


class TestOpaqueRelease(TestCase):
    def setUp(self):
        super().setUp()
        # pytest keeps log records, and those of the compiler refer to its graphs.
        for name in (None, "torch.__trace"):
            patch = mock.patch.object(logging.getLogger(name), "handlers", [])
            patch.start()
            self.addCleanup(patch.stop)

    def test_traced_opaque_goes_with_the_compiled_code(self):
        for dynamic in (False, True):
            traced = run_once(compiled(CompileCounterWithBackend("aot_eager"), dynamic))
            torch._dynamo.reset()
            gc.collect()
            self.assertIsNone(traced())

    def test_later_opaque_goes_with_its_tensors(self):
        fn = compiled("aot_eager")
        run_once(fn)
        later = run_once(fn)
        gc.collect()
        self.assertIsNone(later())


if __name__ == "__main__":
    run_tests()
