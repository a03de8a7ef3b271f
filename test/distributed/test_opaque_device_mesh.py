# Owner(s): ["oncall: distributed"]

import collections.abc
import unittest

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate
from torch.testing._internal.distributed.ranks import fake_group
from torch.testing._internal.opaque_tensor import (
    count_compiles,
    unit_tensor,
    UnitTensor,
)


def mesh(*ranks):
    return DeviceMesh("cpu", list(ranks))


class InContext(UnitTensor):
    def __tensor_flatten__(self):
        return ["elem"], self.unit

    @classmethod
    def __tensor_unflatten__(cls, inner, unit, size, stride):
        return cls(inner["elem"], unit)


class TestOpaqueDeviceMesh(TestCase):
    @fake_group(world_size=4)
    def test_equal_meshes_share_a_graph(self):
        meshes = mesh(0, 1), mesh(0, 1), mesh(0, 1, 2)
        calls = [[unit_tensor(m, requires_grad=True)] for m in meshes]
        counts = count_compiles(lambda x: x.sin() * x.unit.size(), *calls)
        self.assertEqual(counts, [1, 1, 2])

    @fake_group(world_size=4)
    def test_mesh_argument(self):
        calls = [(torch.randn(3), mesh(0, 1)) for _ in range(2)]
        counts = count_compiles(lambda t, m: UnitTensor(t * m.size(), m), *calls)
        self.assertEqual(counts, [1, 1])

    @fake_group(world_size=4)
    def test_shared_then_distinct(self):
        first = mesh(0, 1)
        calls = [(unit_tensor(first), unit_tensor(m)) for m in (first, mesh(0, 1))]
        counts = count_compiles(lambda x, y: y + ((-x).unit is y.unit), *calls)
        self.assertEqual(counts, [1, 2])

    @unittest.skipIf(
        hasattr(torch.distributed.device_mesh, "_register_distributed_opaque_types"),
        "this release gives DeviceMesh a metaclass of its own",
    )
    def test_abstract_base_class(self):
        class Sized(DeviceMesh, collections.abc.Sized):
            __len__ = DeviceMesh.size

        self.assertTrue(issubclass(Sized, DeviceMesh))

    @fake_group(world_size=4)
    def test_dtensor_gets_a_real_mesh(self):
        @torch.compile(backend="aot_eager", fullgraph=True)
        def fn(t, m):
            out = DTensor.from_local(t, m, [Replicate()], run_check=False) + 1
            return DTensor.from_local(out.to_local(), out.device_mesh, [Replicate()])

        out = fn(torch.ones(3), mesh(0, 1))
        self.assertIs(type(out.device_mesh), DeviceMesh)
        self.assertEqual(out.to_local(), torch.full((3,), 2.0))

    @fake_group(world_size=4)
    def test_mesh_that_the_subclass_does_not_list(self):
        def fn(t, m):
            return InContext(t + 1, m).elem

        calls = [(torch.ones(3), mesh(0, 1)) for _ in range(2)]
        count_compiles(fn, *calls, fullgraph=False)

    @fake_group(world_size=4)
    def test_mesh_of_an_intermediate(self):
        def fn(t, m):
            out = DTensor.from_local(t, m, [Replicate()], run_check=False) + 1
            return UnitTensor(t + 1, out.device_mesh).elem

        calls = [(torch.ones(3), mesh(0, 1)) for _ in range(2)]
        count_compiles(fn, *calls, fullgraph=False)


if __name__ == "__main__":
    run_tests()
