# Owner(s): ["module: dynamo"]

import contextlib
import unittest

import torch
import torch.distributed as dist
from torch._dynamo.test_case import run_tests, TestCase
from torch._dynamo.testing import CompileCounter, EagerAndRecordGraphs


if dist.is_available():
    import torch.distributed._functional_collectives as funcol
    from torch.testing._internal.distributed.ranks import fake_group


def gather(x, dim):
    return funcol.all_gather_tensor(x, dim, dist.group.WORLD)


@unittest.skipIf(not dist.is_available(), "requires torch.distributed")
class TestAllGatherDim(TestCase):
    def setUp(self):
        super().setUp()
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        stack.enter_context(fake_group())
        # A fake group moves no data, so stand in for a peer that holds -x.
        scope = torch.library._scoped_library("_c10d_functional", "IMPL")
        library = stack.enter_context(scope)
        library.impl("all_gather_into_tensor", lambda x, *_: torch.cat([x, -x]), "CPU")

    def check_gather(self, shape, dim, copies):
        x = torch.randn(shape)
        backend = EagerAndRecordGraphs()
        out = torch.compile(gather, backend=backend, fullgraph=True)(x, dim)
        self.assertEqual(out, torch.cat([x, -x], dim))
        self.assertEqual(out, gather(x, dim).clone())
        (graph,) = backend.graphs
        targets = [node.target for node in graph.graph.nodes]
        self.assertEqual(torch.cat in targets, copies)

    def test_all_gather_tensor_gather_dim_0(self):
        self.check_gather((3, 4), 0, copies=False)

    def test_all_gather_tensor_gather_dim_1_view_path(self):
        self.check_gather((1, 4), 1, copies=False)

    def test_all_gather_tensor_gather_dim_2_chunk_cat_path(self):
        self.check_gather((1, 3, 4), 2, copies=True)

    def test_helper_called_directly(self):
        def fn(x):
            return torch._utils._maybe_view_chunk_cat(x, 2, 1)

        x = torch.randn(2, 4)
        out = torch.compile(fn, backend="aot_eager", fullgraph=True)(x)
        self.assertEqual(out, torch.cat(x.chunk(2), 1))
        self.assertEqual(out.data_ptr(), x.data_ptr())

    def test_dynamic_shapes_compile_once_per_path(self):
        counter = CompileCounter()
        compiled = torch.compile(
            lambda x: gather(x, 1), backend=counter, fullgraph=True, dynamic=True
        )
        for shape in [(1, 5), (1, 6), (3, 5), (4, 7), (1, 9)]:
            x = torch.randn(shape)
            self.assertEqual(compiled(x), torch.cat([x, -x], 1))
        self.assertEqual(counter.frame_count, 2)


if __name__ == "__main__":
    run_tests()
