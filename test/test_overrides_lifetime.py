# Owner(s): ["module: __torch_function__"]

import weakref

import torch
from torch.testing._internal.common_utils import run_tests, TestCase


class Echo:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func


class TestOverrideLifetime(TestCase):
    def test_override_drops_a_later_one(self):
        class Dropping:
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                tensors.clear()
                self.assertIsNotNone(later())
                return NotImplemented

        tensors = [Dropping(), Echo()]
        later = weakref.ref(tensors[1])
        self.assertIs(torch.cat(tensors), torch.cat)
        self.assertIsNone(later())


if __name__ == "__main__":
    run_tests()
