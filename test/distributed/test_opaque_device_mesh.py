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


def mesh(*ranks):
    return torch.distributed.DeviceMesh("cpu", list(ranks))


@unittest.skipIf(not torch.distributed.is_available(), "needs torch.distributed")
class TestOpaqueDeviceMesh(TestCase):
    def setUp(self):
        from torch.testing._internal.distributed.fake_pg import FakeStore

        super().setUp()
        torch.distributed.init_process_group(
            "fake", store=FakeStore(), rank=0, world_size=4
        )
        self.addCleanup(torch.distributed.destroy_process_group)

    def compiles(self, fn, calls):
        counter = CompileCounterWithBackend("aot_eager")
        compiled = torch.compile(fn, backend=counter, fullgraph=True)
        counts = []
        for args in calls:
            check_against_eager(fn, compiled, *args)
            counts.append(counter.frame_count)
        return counts

    def test_equal_meshes_share_a_graph(self):
        meshes = mesh(0, 1), mesh(0, 1), mesh(0, 1, 2)
        calls = [[unit_tensor(m, requires_grad=True)] for m in meshes]
        counts = self.compiles(lambda x: x.sin() * x.unit.size(), calls)
        self.assertEqual(counts, [1, 1, 2])

    def test_mesh_argument(self):
        calls = [(torch.randn(3), mesh(0, 1)) for _ in range(2)]
        counts = self.compiles(lambda t, m: UnitTensor(t * m.size(), m), calls)
        self.assertEqual(counts, [1, 1])

    def test_mesh_argument_compared_with_an_attribute(self):
        def fn(m, x):
            return m.size() * x + (x.unit is m) + 2 * (m == x.unit)

        m = mesh(0, 1)
        calls = [(m, unit_tensor(other)) for other in (mesh(0, 1), m)]
        self.assertEqual(self.compiles(fn, calls), [1, 2])

    def test_collective_is_guarded_on_the_group(self):
        first, second = mesh(0, 1), mesh(0, 1)
        calls = [[unit_tensor(m, cls=Summed)] for m in (first, first, second)]
        self.assertEqual(self.compiles(lambda x: -x, calls), [1, 1, 2])

    def test_dtensor_keeps_its_mesh_in_the_context(self):
        from torch.distributed.tensor import DTensor, Replicate

        @torch.compile(backend="aot_eager", fullgraph=True)
        def fn(t, m):
            out = DTensor.from_local(t, m, [Replicate()], run_check=False) + 1
            return out.to_local() * out.device_mesh.size()

        self.assertEqual(fn(torch.ones(3), mesh(0, 1)), torch.full((3,), 4.0))


if __name__ == "__main__":
    run_tests()
