# Owner(s): ["oncall: distributed"]

import torch
import torch.distributed._functional_collectives as funcol
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.utils import counters
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Shard
from torch.testing._internal.distributed.ranks import fake_group
from torch.testing._internal.opaque_tensor import empty_caches, unit_tensor, with_rule


def sharded(mesh):
    return DTensor.from_local(torch.ones(2), mesh, [Shard(0)], run_check=False)


def reduced(t, mesh):
    return funcol.wait_tensor(funcol.all_reduce(t, "sum", mesh))


Reducing = with_rule(torch.ops.aten.neg, lambda t, mesh: (reduced(t, mesh), mesh))


def recording_backend(used):
    """Appends the last arguments of a graph's operators to used, each time it runs."""

    def compiler(gm, example_inputs):
        def run(*args):
            used.append([arg for node in gm.graph.nodes for arg in node.args[-1:]])
            return gm(*args)

        return run

    return aot_autograd(fw_compiler=compiler)


class TestMeshGroupGuards(TestCase):
    @fake_group(world_size=4)
    def check(self, fn, make_arg):
        first, second = (DeviceMesh("cpu", [0, 1]) for _ in range(2))
        self.assertTrue(first == second)
        used = []
        compiled = torch.compile(fn, backend=recording_backend(used), fullgraph=True)
        for mesh in (first, second, first):
            compiled(make_arg(mesh))
            self.assertIn(mesh.get_group().group_name, used[-1])

    def test_dtensor(self):
        self.check(lambda x: x.full_tensor() + 0, sharded)

    def test_dtensor_made_in_the_graph(self):
        self.check(lambda mesh: sharded(mesh).full_tensor() + 0, lambda mesh: mesh)

    def test_mesh_argument(self):
        self.check(lambda mesh: reduced(torch.ones(2), mesh), lambda mesh: mesh)

    def test_mesh_of_a_subclass(self):
        self.check(lambda x: -x, lambda mesh: unit_tensor(mesh, cls=Reducing))

    @fake_group(world_size=4)
    def test_cache_key(self):
        first, second = (DeviceMesh("cpu", [0, 1]) for _ in range(2))
        with empty_caches():
            for mesh in (first, second):
                torch._dynamo.reset()
                torch.compile(lambda x: x.full_tensor())(sharded(mesh))
        self.assertEqual(counters["aot_autograd"]["autograd_cache_hit"], 0)


if __name__ == "__main__":
    run_tests()
