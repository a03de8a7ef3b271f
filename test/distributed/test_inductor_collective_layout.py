# Owner(s): ["module: inductor"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch.testing._internal.common_utils import run_tests
from torch.testing._internal.distributed.ranks import RanksTestCase
from torch.utils._pytree import tree_leaves


ops = torch.ops._c10d_functional
# What Inductor's generated code calls.
RUNTIME_OPS = [
    "all_gather_into_tensor",
    "all_gather_into_tensor_coalesced",
    "all_to_all_single",
    "broadcast_",
    "reduce_scatter_tensor",
    "reduce_scatter_tensor_coalesced",
]


class TestCollectiveLayout(RanksTestCase):
    world_size = 1

    def test_transposed_producer(self):
        group = dist.group.WORLD.group_name

        def fn(x):
            a, b, c, d, e, f = ((x.t() + i).contiguous() for i in range(1, 7))
            outs = [
                ops.all_gather_into_tensor(a, 1, group),
                *ops.all_gather_into_tensor_coalesced([b], 1, group),
                ops.all_to_all_single(c, [3], [3], group),
                ops.broadcast(d, 0, group),
                ops.reduce_scatter_tensor(e, "sum", 1, group),
                *ops.reduce_scatter_tensor_coalesced([f], "sum", 1, group),
            ]
            return [funcol.wait_tensor(out) for out in outs]

        contiguous = {}

        def spy(name):
            op = getattr(ops, name).default

            def kernel(input, *args):
                contiguous[name] = tree_leaves(input)[0].is_contiguous()
                key = torch._C.DispatchKey.CompositeExplicitAutograd
                return op._op_dk(key, input, *args)

            return kernel

        x = torch.arange(6.0).view(2, 3)
        with torch.library._scoped_library("_c10d_functional", "IMPL") as library:
            for name in RUNTIME_OPS:
                library.impl(name, spy(name), "CPU")
            with torch.inference_mode():
                # Without vector kernels, which are slow to probe for and to build.
                options = {"cpp.vec_isa_ok": False}
                outs = torch.compile(fn, fullgraph=True, options=options)(x)
        self.assertEqual(contiguous, dict.fromkeys(RUNTIME_OPS, True))
        self.assertEqual(outs, [x.t() + i for i in range(1, 7)])


if __name__ == "__main__":
    run_tests()
