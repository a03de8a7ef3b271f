# Owner(s): ["module: python frontend"]

import torch
import torch.nn.functional as F
from torch.testing._internal.common_utils import run_tests, TestCase


class TestOneIndex(TestCase):
    def test_one_index_for_a_whole_list(self):
        class Two:
            def __index__(self):
                return 2

        cube = torch.arange(12.0).reshape(1, 3, 4)
        for two in (Two(), torch.tensor(2)):
            self.assertEqual(cube.sum(two), cube.sum(2))
            self.assertEqual(torch.roll(cube, two), torch.roll(cube, 2))
            self.assertEqual(F.avg_pool2d(cube, two), F.avg_pool2d(cube, 2))


if __name__ == "__main__":
    run_tests()
