# Owner(s): ["module: c10d"]

import copy
import io
import pickle

import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.testing._internal.common_utils import run_tests, TestCase


VALUES = torch.arange(1.0, 7.0).view(2, 3)


class TestAsyncTensorCopies(TestCase):
    def setUp(self):
        super().setUp()
        # Stand in for a collective whose data arrives only when it is waited for.
        self.arriving = {}
        scope = torch.library._scoped_library("_c10d_functional", "IMPL")
        library = scope.__enter__()
        self.addCleanup(scope.__exit__, None, None, None)
        library.impl("wait_tensor", self.deliver, "CPU")

    def deliver(self, tensor):
        storage = tensor.untyped_storage()
        if storage.data_ptr() in self.arriving:
            storage.copy_(self.arriving.pop(storage.data_ptr()).untyped_storage())
        return tensor

    def pending(self, values):
        buffer = torch.zeros_like(values)
        self.arriving[buffer.data_ptr()] = values
        return AsyncCollectiveTensor(buffer)

    def test_deepcopy(self):
        original = self.pending(VALUES)
        first, second, row = copy.deepcopy([original, original, original[1]])
        original.zero_()
        self.assertIs(first, second)
        self.assertEqual(first, VALUES)
        self.assertEqual(row, VALUES[1])

    def test_deepcopy_follows_the_rules_for_autograd(self):
        leaf = self.pending(VALUES).requires_grad_()
        leaf.grad = -VALUES
        duplicate = copy.deepcopy(leaf)
        self.assertTrue(duplicate.requires_grad)
        self.assertEqual(duplicate.grad, -VALUES)
        with self.assertRaisesRegex(RuntimeError, "graph leaves"):
            copy.deepcopy(leaf.t())

    def test_pickle(self):
        self.assertEqual(
            pickle.loads(pickle.dumps(self.pending(VALUES))).clone(), VALUES
        )

    def test_save(self):
        file = io.BytesIO()
        torch.save(self.pending(VALUES), file)
        file.seek(0)
        self.assertEqual(torch.load(file, weights_only=False).clone(), VALUES)

    def test_operators_that_may_view_or_copy(self):
        for f in (
            lambda x: x.double(),
            lambda x: x.t().contiguous(),
            lambda x: x.t().reshape(-1),
        ):
            with torch.inference_mode():
                self.assertEqual(f(self.pending(VALUES)).clone(), f(VALUES))

    def test_views_do_not_wait(self):
        view = self.pending(VALUES).t()[1:]
        self.assertEqual(len(self.arriving), 1)
        self.assertEqual(view.clone(), VALUES.t()[1:])


if __name__ == "__main__":
    run_tests()
