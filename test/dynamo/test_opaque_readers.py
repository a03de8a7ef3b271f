# Owner(s): ["module: dynamo"]

import unittest
import warnings
from unittest import mock

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch.testing._internal.opaque_tensor import (
    assert_same,
    Unit,
    unit_tensor,
    UnitTensor,
)
from torch.utils._python_dispatch import transform_subclass


class TestOpaqueReaders(TestCase):
    def test_transform_subclass(self):
        x = unit_tensor()
        doubled = transform_subclass(x, lambda _, t: t * 2 if torch.is_tensor(t) else t)
        assert_same(doubled, UnitTensor(x.elem * 2, x.unit))

    def test_mark_dynamic(self):
        x = unit_tensor()
        torch._dynamo.mark_dynamic(x, 0)
        self.assertEqual(x.elem._dynamo_dynamic_indices, {0})

    @unittest.skipIf(not torch.distributed.is_available(), "needs torch.distributed")
    def test_fsdp_broadcasts_only_tensors(self):
        from torch.distributed.fsdp import _init_utils

        module = torch.nn.Module()
        module.weight = torch.nn.Parameter(unit_tensor(shape=(2,)).to("meta"))
        module.mask = torch.nn.Buffer(unit_tensor(shape=(5,)).to("meta"))
        with mock.patch.object(_init_utils, "_sync_params_and_buffers") as sync:
            _init_utils._sync_module_params_and_buffers(module, [module.weight], None)
        sent = [(type(t), t.numel()) for t in sync.call_args.args[1]]
        self.assertEqual(sent, [(torch.Tensor, 5), (torch.Tensor, 2)])

    @unittest.skipIf(not torch.distributed.is_available(), "needs torch.distributed")
    def test_untyped_storages(self):
        from torch.distributed._tools import mem_tracker, sac_estimator

        x = UnitTensor(unit_tensor(), Unit())
        for owner in (mem_tracker, mem_tracker._WeakRefInfo), (sac_estimator,):
            names = "get_untyped_storages", "_get_untyped_storages"
            find = next(getattr(o, n) for o in owner for n in names if hasattr(o, n))
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                self.assertTrue(find(x) == {x.elem.elem.untyped_storage()})


if __name__ == "__main__":
    run_tests()
