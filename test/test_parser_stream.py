# Owner(s): ["module: python frontend"]

import torch
from torch.testing._internal.common_utils import run_tests, TestCase


class TestStreamArgument(TestCase):
    def test_wrong_type(self):
        with self.assertRaisesRegex(TypeError, "must be torch.Stream, not int"):
            torch.ones(1).record_stream(0)


if __name__ == "__main__":
    run_tests()
