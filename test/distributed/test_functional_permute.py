# Owner(s): ["module: c10d"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch.distributed.device_mesh import DeviceMesh
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import run_tests
from torch.testing._internal.distributed.ranks import RanksTestCase


WORLD_SIZE = 3


class TestPermuteTensor(RanksTestCase):
    world_size = WORLD_SIZE

    def test_shapes(self):
        rank = dist.get_rank()
        for shape in [(4,), (2, 5), (1, 3, 2), (0, 2), ()]:
            xs = self.sample(*shape)
            out = funcol.permute_tensor(xs[rank], [1, 2, 0], dist.group.WORLD)
            self.assertEqual(out.clone(), xs[rank - 1])

    def test_subgroup_by_name(self):
        rank, xs, group = dist.get_rank(), self.sample(4), dist.new_group([0, 2])
        if rank != 1:
            out = funcol.permute_tensor(xs[rank], [1, 0], group.group_name)
            self.assertEqual(out.clone(), xs[2 - rank])

    def test_fullgraph(self):
        rank, xs = dist.get_rank(), self.sample(2, 5)
        for group in (dist.group.WORLD, DeviceMesh("cpu", [0, 1, 2])):
            compiled = torch.compile(
                lambda x, group: funcol.permute_tensor(x, [1, 2, 0], group),
                backend="eager",
                fullgraph=True,
            )
            self.assertEqual(compiled(xs[rank], group).clone(), xs[rank - 1])

    def test_group_stays_an_input_when_compiling_on_one_rank(self):
        if not hasattr(funcol, "_group_or_group_name"):
            self.skipTest("this release cannot compile on one rank")
        group = dist.group.WORLD
        moved = hasattr(torch.compiler.config, "compile_on_one_rank")
        config = torch.compiler.config if moved else dist.config
        with config.patch(compile_on_one_rank=True):
            graph = make_fx(lambda x: funcol.permute_tensor(x, [1, 2, 0], group))(
                torch.ones(4)
            ).graph
        (node,) = (n for n in graph.nodes if "all_to_all" in n.name)
        self.assertNotIsInstance(node.args[3], str)


if __name__ == "__main__":
    run_tests()
