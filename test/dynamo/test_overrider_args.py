# Owner(s): ["module: dynamo"]

import torch
import torch._dynamo.test_case
from torch._dynamo.testing import CompileCounter
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    subtest,
)


def resolve(arg):
    if isinstance(arg, Deferred):
        return arg.value
    if isinstance(arg, slice):
        return slice(resolve(arg.start), resolve(arg.stop), resolve(arg.step))
    if isinstance(arg, list):
        return [resolve(item) for item in arg]
    if isinstance(arg, tuple):
        return tuple([resolve(item) for item in arg])  # noqa: C409
    return arg


class Deferred:
    """Repeats the call with the value that it holds, and adds one."""

    def __init__(self, value):
        self.value = value

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        kwargs = {name: resolve(arg) for name, arg in (kwargs or {}).items()}
        return func(*resolve(args), **kwargs) + 1


class Doubling:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return args[0] * 2


class Tripling:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return args[0] * 3


def named(**fns):
    return [subtest(fn, name=name) for name, fn in fns.items()]


@instantiate_parametrized_tests
class OverriderArgsTests(torch._dynamo.test_case.TestCase):
    def check(self, fn, *args, fullgraph=True):
        x = torch.arange(12.0).reshape(3, 4)
        compiled = torch.compile(fn, backend="aot_eager", fullgraph=fullgraph)
        self.assertEqual(compiled(x, *args), fn(x, *args))

    @parametrize(
        "fn",
        named(
            positional=lambda x, n: torch.triu(x, n),
            keyword=lambda x, n: x.cumsum(dim=n),
            list=lambda x, n: torch.sum(x, [0, n]),
            tuple=lambda x, n: torch.reshape(x, (12, n)),
            factory=lambda x, n: x + torch.ones(n, 4),
            varargs=lambda x, n: x.view(n, 12),
            operator=lambda x, n: torch.ops.aten.flip.default(x, (0, n)),
            slice=lambda x, n: x[n:],
            slice_in_tuple=lambda x, n: x[0, :n],
            list_in_index=lambda x, n: x[:, [0, n]],
        ),
    )
    def test_one_graph(self, fn):
        self.check(fn, Deferred(1))

    def test_dtype(self):
        self.check(lambda x, dtype: x.sum(dtype=dtype), Deferred(torch.float64))

    def test_graph_break(self):
        self.check(lambda x, n: x + torch.arange(n), Deferred(4), fullgraph=False)

    @parametrize(
        "fn",
        named(
            list=lambda x, a, b: torch.flip(x, [a, b]),
            tuple_then_argument=lambda x, a, b: torch.sum(x, (a,), b),
            slice=lambda x, a, b: x[a:b],
        ),
    )
    def test_leftmost_overrider_wins(self, fn):
        self.check(fn, Doubling(), Tripling())

    def test_recompiles_for_another_overrider(self):
        counter = CompileCounter()
        compiled = torch.compile(lambda x, n: x[:n], backend=counter, fullgraph=True)
        x = torch.ones(3)
        self.assertEqual(compiled(x, Doubling()), x * 2)
        self.assertEqual(compiled(x, Doubling()), x * 2)
        self.assertEqual(counter.frame_count, 1)
        self.assertEqual(compiled(x, Tripling()), x * 3)
        self.assertEqual(counter.frame_count, 2)


if __name__ == "__main__":
    from torch._dynamo.test_case import run_tests

    run_tests()
