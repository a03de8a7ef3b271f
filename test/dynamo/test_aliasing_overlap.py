# Owner(s): ["module: aotdispatch"]

import unittest

import torch
from torch._dynamo.test_case import run_tests
from torch._dynamo.utils import counters
from torch.testing._internal.common_aliasing import AliasingTestCase
from torch.testing._internal.common_utils import TEST_NUMPY
from torch.testing._internal.two_tensor import TwoTensor


def write_then_read(a, b):
    a.neg_()
    return b + 0


def apart(x):
    return x[:4].clone(), x[:4].clone()


def windows(start, shift, length=4):
    return lambda x: (x[start:][:length], x[start + shift :][:length])


class TestInputOverlap(AliasingTestCase):
    def test_inputs_overlap_on_a_later_call(self):
        calls = [apart, windows(0, 3), windows(5, -3), apart]
        for grad in (False, True):
            self.check(write_then_read, *calls, uncompiled=2, requires_grad=grad)

    def test_overlap_moves(self):
        calls = [windows(0, 1), windows(0, 2), windows(1, 1), windows(0, 1)]
        self.check(write_then_read, *calls, uncompiled=2)

    def test_merged_inputs_with_another_base(self):
        def of_matrix(x):
            flat = x.view(4, 6).clone().view(-1)
            return flat[:4], flat[1:5]

        def of_two(x):
            return x[:4], (x * 2)[1:5]

        self.check(write_then_read, windows(0, 1), of_matrix, of_two, uncompiled=None)

    def test_base_does_not_start_its_storage(self):
        def call(x):
            return windows(0, 1)(x[3:].detach())

        self.check(write_then_read, call, uncompiled=1)

    def test_dynamic_shapes(self):
        calls = [windows(2, 8, 4), windows(2, 8, 8), windows(2, 8, 9)]
        self.check(write_then_read, *calls, uncompiled=None, dynamic=True)

    def test_inputs_grow_until_they_overlap(self):
        def separate(x):
            return x[2:6], x.clone()[10:14]

        calls = [separate, separate, windows(2, 8, 8), windows(2, 8, 9)]
        self.check(write_then_read, *calls, uncompiled=1, dynamic=True)

    def test_merged_inputs_of_dynamic_shapes_stay_compiled(self):
        calls = [windows(2, 1, 5), windows(2, 2, 7), windows(4, 3, 6)]
        self.check(write_then_read, *calls, dynamic=True)

    def test_disjoint_parts_of_one_tensor_stay_compiled(self):
        self.check(write_then_read, apart, windows(0, 4), windows(9, -4))
        self.assertEqual(counters["aot_autograd"]["total"], 1)

    def test_interleaved_inputs_stay_compiled(self):
        def columns(a, b):
            return lambda x: (x.view(4, 6)[:, a : a + 2], x.view(4, 6)[:, b : b + 2])

        self.check(write_then_read, columns(0, 2), columns(4, 1))
        self.check(write_then_read, columns(0, 2), columns(2, 3), uncompiled=1)

    def test_inputs_that_are_only_read_may_overlap(self):
        def fn(total, a, b):
            total.add_(a * b)

        self.check(fn, lambda x: (x[:4], *apart(x)), lambda x: (x[:4], x[4:8], x[5:9]))

    def test_many_inputs(self):
        def fn(*tensors):
            for t in tensors[::2]:
                t.neg_()
            return torch.cat(tensors)

        def at(*starts):
            return lambda x: [x[i : i + 2] for i in starts]

        calls = [at(0, 2, 4, 6, 8, 10), at(0, 2, 4, 6, 8, 3), at(8, 2, 0, 6, 4, 3)]
        self.check(fn, *calls, at(0, 2, 8, 3, 6, 10), uncompiled=2)

    def test_wrappers_of_one_tensor(self):
        def shared(x):
            return TwoTensor(x[:4], x[:4] * 2), TwoTensor(x[:4] * 3, x[:4])

        def separate(x):
            return TwoTensor(*apart(x)), TwoTensor(*apart(x))

        self.check(write_then_read, shared, separate, shared, uncompiled=2)

    def test_wrapper_and_its_content(self):
        def call(x):
            return x[:4], TwoTensor(x.clone()[1:5], x[1:5])

        self.check(write_then_read, call, uncompiled=1)

    def test_one_parameter_twice_on_a_later_call(self):
        def call(x):
            return [torch.nn.Parameter(t, requires_grad=False) for t in apart(x)]

        self.check(write_then_read, call, lambda x: call(x)[:1] * 2, uncompiled=None)

    @unittest.skipIf(not TEST_NUMPY, "needs NumPy")
    def test_two_storages_over_one_buffer(self):
        def call(x):
            return [torch.from_numpy(a) for a in windows(0, 1)(x.numpy())]

        self.check(write_then_read, call, uncompiled=1)

    def test_inputs_without_memory(self):
        compiled = torch.compile(write_then_read, backend="aot_eager", fullgraph=True)
        for make in (lambda: torch.ones(3, device="meta"), lambda: torch.ones(0)):
            for _ in range(2):
                self.assertEqual(compiled(make(), make()).shape, make().shape)
        self.assertEqual(counters["aot_autograd"]["uncompiled_calls"], 0)

    def test_warns_once_and_names_the_inputs(self):
        logger = "torch._functorch._aot_autograd.eager_fallback"
        with self.assertLogs(logger) as logs:
            self.check(write_then_read, apart, *[windows(0, 1)] * 2, uncompiled=2)
        (message,) = logs.output
        self.assertIn("(l_a_, l_b_) overlap", message.lower())


if __name__ == "__main__":
    run_tests()
