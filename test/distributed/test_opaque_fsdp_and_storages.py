# Owner(s): ["oncall: distributed"]

import unittest
import warnings
from unittest import mock

import torch
from torch.testing._internal.common_utils import run_tests, TestCase
from torch.testing._internal.opaque_tensor import Unit, unit_tensor, UnitTensor


@unittest.skipIf(not torch.distributed.is_available(), "needs torch.distributed")
class TestOpaqueFsdpAndStorages(TestCase):
    def test_fsdp_broadcasts_only_tensors(self):
        from torch.distributed.fsdp import _init_utils

        module = torch.nn.Module()
        module.weight = torch.nn.Parameter(unit_tensor(shape=(2,)).to("meta"))
        module.mask = torch.nn.Buffer(unit_tensor(shape=(5,)).to("meta"))
        with mock.patch.object(_init_utils, "_sync_params_and_buffers") as sync:
            _init_utils._sync_module_params_and_buffers(module, [module.weight], None)
        sent = [(type(t), t.numel()) for t in sync.call_args.args[1]]
        self.assertEqual(sent, [(torch.Tensor, 5), (torch.Tensor, 2)])

    def test_untyped_storages(self):
        from torch.distributed._tools.common_utils import get_untyped_storages

        x = UnitTensor(unit_tensor(), Unit())
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            self.assertTrue(get_untyped_storages(x) == {x.elem.elem.untyped_storage()})


if __name__ == "__main__":
    run_tests()
