# Owner(s): ["oncall: distributed"]
import unittest
import warnings
from unittest import mock

import torch
from torch.testing._internal.common_utils import run_tests, TestCase
from torch.testing._internal.opaque_tensor import Unit, unit_tensor, UnitTensor


@unittest.skipIf(not torch.distributed.is_available(), "needs torch.distributed")
class TestOpaqueTools(TestCase):
    def test_fsdp_broadcasts_only_tensors(self):
        from torch.distributed.fsdp import _init_utils

        module = torch.nn.Module()
        module.weight = torch.nn.Parameter(unit_tensor(shape=(2,)).to("meta"))
        module.mask = torch.nn.Buffer(unit_tensor(shape=(5,)).to("meta"))
        with mock.patch.object(_init_utils, "_sync_params_and_buffers") as sync:
            _init_utils._sync_module_params_and_buffers(module, [module.weight], None)
        sent = sync.call_args.args[1]
        self.assertEqual([type(t) for t in sent], [torch.Tensor] * 2)
        self.assertEqual([t.numel() for t in sent], [5, 2])

    def test_untyped_storages(self):
        from torch.distributed._tools.mem_tracker import _WeakRefInfo
        from torch.distributed._tools.sac_estimator import _get_untyped_storages

        x = UnitTensor(unit_tensor(), Unit())
        for storages in (_WeakRefInfo.get_untyped_storages, _get_untyped_storages):
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                self.assertTrue(storages(x) == {x.elem.elem.untyped_storage()})


if __name__ == "__main__":
    run_tests()
