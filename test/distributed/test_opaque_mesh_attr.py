# Owner(s): ["oncall: distributed"]

import unittest

import torch
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing._internal.opaque_tensor import (
    check_against_eager,
    unit_tensor,
    UnitTensor,
)


class Summed(UnitTensor):
    @classmethod
    def wrap(cls, func, out, meshes):
        from torch.distributed import _functional_collectives as funcol

        if func is torch.ops.aten.neg.default:
            out = funcol.wait_tensor(funcol.all_reduce(out, "sum", meshes[0]))
        return cls(out, meshes[0])


def mesh(*ranks, **options):
    return torch.distributed.DeviceMesh("cpu", list(ranks), **options)


@unittest.skipIf(not torch.distributed.is_available(), "needs torch.distributed")
class TestOpaqueMeshAttr(TestCase):
    def setUp(self):
        from torch.testing._internal.distributed.fake_pg import FakeStore

        super().setUp()
        torch.distributed.init_process_group(
            "fake", store=FakeStore(), rank=0, world_size=4
        )
        self.addCleanup(torch.distributed.destroy_process_group)

    def compiles(self, fn, calls):
        counter, counts = CompileCounterWithBackend("aot_eager"), []
        compiled = torch.compile(fn, backend=counter, fullgraph=True)
        for args in calls:
            check_against_eager(fn, compiled, *args)
            counts.append(counter.frame_count)
        return counts

    def test_equal_meshes_share_a_graph(self):
        meshes = mesh(0, 1), mesh(0, 1), mesh(0, 1, 2, _init_backend=False)
        calls = [[unit_tensor(m, requires_grad=True)] for m in meshes]
        counts = self.compiles(lambda x: x.sin() * x.unit.size(), calls)
        self.assertEqual(counts, [1, 1, 2])

    def test_mesh_argument(self):
        calls = [(torch.randn(3), mesh(0, 1)) for _ in range(2)]
        counts = self.compiles(lambda t, m: UnitTensor(t * m.size(), m), calls)
        self.assertEqual(counts, [1, 1])

    def test_shared_then_distinct(self):
        first, second = mesh(0, 1), mesh(0, 1)
        calls = [(unit_tensor(first), unit_tensor(m)) for m in (first, second)]
        counts = self.compiles(lambda x, y: (x + 1, y + ((-x).unit is y.unit)), calls)
        self.assertEqual(counts, [1, 2])

    def test_collective_in_dispatch(self):
        calls = [[unit_tensor(mesh(0, 1), cls=Summed)]]
        self.assertEqual(self.compiles(lambda x: -x, calls), [1])

    def test_dtensor_keeps_its_mesh_in_the_context(self):
        from torch.distributed.tensor import DTensor, Replicate

        @torch.compile(backend="aot_eager", fullgraph=True)
        def fn(t, m):
            out = DTensor.from_local(t, m, [Replicate()], run_check=False) + 1
            return DTensor.from_local(out.to_local(), out.device_mesh, [Replicate()])

        out = fn(torch.ones(3), mesh(0, 1))
        self.assertIs(type(out.device_mesh), torch.distributed.DeviceMesh)
        self.assertEqual(out.to_local(), torch.full((3,), 2.0))


if __name__ == "__main__":
    run_tests()
