# Owner(s): ["module: dynamo"]

import threading

from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import empty_caches, unit_tensor


class TestOpaquePickling(TestCase):
    def test_opaque_that_cannot_be_pickled_is_cached(self):
        calls = []
        for _ in range(2):
            x = unit_tensor(shape=(32, 32), requires_grad=True)
            x.unit.lock = threading.Lock()
            calls.append((x, unit_tensor(shape=(32, 32))))
        with empty_caches() as cache_hits:
            self.assertEqual(cache_hits(lambda x, y: x.mm(y), *calls), [0, 1])


if __name__ == "__main__":
    run_tests()
