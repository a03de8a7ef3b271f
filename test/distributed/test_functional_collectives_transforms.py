# Owner(s): ["module: c10d"]

import contextlib
import functools
import unittest
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch import func
from torch.autograd import forward_ad
from torch.distributed.device_mesh import DeviceMesh
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


WORLD_SIZE = 3


def sample(*shape, seed=0):
    """Every rank's values, stacked along dim 0."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(WORLD_SIZE, *shape, generator=generator, dtype=torch.float64)


class Group:
    """A group as the collectives take it, with the constants that the tests need."""

    def __init__(self, group=None, handle=None):
        group = group or dist.group.WORLD
        self.handle = handle or group
        self.rank = group.rank()
        self.size = group.size()
        # rows[i][j] of rank i's six rows go to rank j.
        self.rows = {
            1: [[6]],
            2: [[1, 5], [4, 2]],
            3: [[1, 2, 3], [0, 4, 2], [3, 3, 0]],
        }[self.size]
        self.splits = [row[self.rank] for row in self.rows], self.rows[self.rank]
        self.ring = [(i + 1) % self.size for i in range(self.size)]


def flat(tensors):
    return torch.cat([t.reshape(-1) for t in tensors])


def exchange(xs, r, g):
    return torch.cat([x.split(rows)[r] for x, rows in zip(xs, g.rows)])


# Each entry has a rank's call, and a model of what rank r gets from all inputs xs.
COLLECTIVES = {
    "all_reduce": (
        lambda x, g: funcol.all_reduce(x, "sum", g.handle),
        lambda xs, r, g: xs.sum(0),
    ),
    "all_gather": (
        lambda x, g: funcol.all_gather_tensor(x, -1, g.handle),
        lambda xs, r, g: torch.cat(xs.unbind(), -1),
    ),
    "all_gather_view": (
        lambda x, g: funcol.all_gather_tensor(x[None], 1, g.handle),
        lambda xs, r, g: xs,
    ),
    "reduce_scatter": (
        lambda x, g: funcol.reduce_scatter_tensor(x, "sum", 1, g.handle),
        lambda xs, r, g: xs.sum(0).chunk(g.size, 1)[r],
    ),
    "all_to_all": (
        lambda x, g: funcol.all_to_all_single(x, None, None, g.handle),
        lambda xs, r, g: xs.chunk(g.size, 1)[r],
    ),
    "all_to_all_uneven": (
        lambda x, g: funcol.all_to_all_single(x, *g.splits, g.handle),
        exchange,
    ),
    "broadcast": (
        lambda x, g: funcol.broadcast(x, g.size - 1, g.handle),
        lambda xs, r, g: xs[-1],
    ),
    "permute": (
        lambda x, g: funcol.permute_tensor(x, g.ring, g.handle),
        lambda xs, r, g: xs[r - 1],
    ),
    "all_reduce_coalesced": (
        lambda x, g: flat(funcol.all_reduce_coalesced([x, x[0] ** 2], "sum", g.handle)),
        lambda xs, r, g: flat([xs.sum(0), (xs[:, 0] ** 2).sum(0)]),
    ),
    "all_gather_coalesced": (
        lambda x, g: flat(funcol.all_gather_into_tensor_coalesced([x, x[0]], g.handle)),
        lambda xs, r, g: flat([xs, xs[:, 0]]),
    ),
    "reduce_scatter_coalesced": (
        lambda x, g: flat(
            funcol.reduce_scatter_tensor_coalesced([x[0], x], "sum", [0, 1], g.handle)
        ),
        lambda xs, r, g: flat(
            [xs.sum(0)[0].chunk(g.size)[r], xs.sum(0).chunk(g.size, 1)[r]]
        ),
    ),
    "all_gather_autograd": (
        lambda x, g: funcol.all_gather_tensor_autograd(x, 0, g.handle),
        lambda xs, r, g: xs,
    ),
    "reduce_scatter_autograd": (
        lambda x, g: funcol.reduce_scatter_tensor_autograd(x, "sum", 0, g.handle),
        lambda xs, r, g: xs.sum(0).chunk(g.size)[r],
    ),
    "all_to_all_autograd": (
        lambda x, g: funcol.all_to_all_single_autograd(x, *g.splits, g.handle),
        exchange,
    ),
}
# One of each kind of operator, for the tests that take long.
KINDS = ["all_reduce", "all_gather", "all_to_all_uneven", "broadcast", "permute"]
KINDS += ["reduce_scatter_coalesced", "reduce_scatter_autograd"]


def encode(x, rank):
    """Make the matrix to send from twelve numbers. It is strided on odd ranks."""
    matrix = (x[:6, None] * x[6:]).sin()
    return matrix.t() if rank % 2 else matrix


def decode(received, x):
    """Make two numbers that depend on the position of every element."""
    y = flat(received).double()
    y = y * torch.arange(y.numel(), device=y.device).double().sin()
    return torch.stack([y.sin().sum(), (y * y).sum()]) * x[:2].cos() / 16


def scalar(f):
    return lambda x: f(x).sin().sum()


def backward(f, x, v):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(scalar(f)(x), x)[0]


def double_backward(f, x, v):
    x = x.detach().requires_grad_()
    (grad,) = torch.autograd.grad(scalar(f)(x), x, create_graph=True)
    return torch.autograd.grad(grad, x, v)[0]


def dual(f, x, v):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))).tangent


def dual_over_backward(f, x, v):
    def gradient(x):
        return torch.autograd.grad(scalar(f)(x), x)[0]

    return dual(gradient, x.detach().requires_grad_(), v)


def jvp(f, x, v):
    return func.jvp(f, (x,), (v,))[1]


def vjp(f, x, v):
    return func.vjp(f, x)[1](v[..., :2])[0]


def vmap(f, x, v):
    return func.vmap(f, in_dims=-1, out_dims=-1)(torch.stack([x, v], -1))


def vectorized_jacobian(strategy):
    return lambda f, x, v: torch.autograd.functional.jacobian(
        f, x, vectorize=True, strategy=strategy
    )


# These read the same on one rank's function and on the whole group's.
DIRECTIONAL = {
    "backward": backward,
    "double_backward": double_backward,
    "dual": dual,
    "dual_over_backward": dual_over_backward,
    "jvp": jvp,
    "jvp_of_jvp": lambda f, x, v: jvp(lambda x: jvp(f, x, v), x, v.cos()),
    "vjp": vjp,
    "grad": lambda f, x, v: func.grad(scalar(f))(x),
    "grad_of_jvp": lambda f, x, v: func.grad(scalar(lambda x: jvp(f, x, v)))(x),
    "vmap": vmap,
    "vmap_of_grad": lambda f, x, v: vmap(func.grad(scalar(f)), x, v),
    "grad_of_vmap": lambda f, x, v: func.grad(scalar(lambda x: vmap(f, x, v)))(x),
}
# All ranks push the same basis vector at once, so that side is summed over ranks.
PUSHED = {
    "jacfwd": lambda f, x, v: func.jacfwd(f)(x),
    "hessian": lambda f, x, v: func.hessian(scalar(f))(x),
    "vectorized_forward": vectorized_jacobian("forward-mode"),
}
PULLED = {
    "jacrev": lambda f, x, v: func.jacrev(f)(x),
    "vectorized_reverse": vectorized_jacobian("reverse-mode"),
}
TRANSFORMS = {**DIRECTIONAL, **PUSHED, **PULLED}


class Problem:
    """A function that uses some collectives, on one rank and as a dense model."""

    def __init__(self, names, group=None, device="cpu", dtype=torch.float64):
        self.calls, self.models = zip(*(COLLECTIVES[name] for name in names))
        self.group = group or Group()
        self.dtype = dtype  # Of what is sent.
        self.xs, self.vs = (sample(12, seed=s)[: self.group.size] for s in (1, 2))
        self.args = [t[self.group.rank].to(device) for t in (self.xs, self.vs)]

    def local(self, x):
        sent = encode(x, self.group.rank).to(self.dtype)
        received = [call(sent, self.group) for call in self.calls]
        assert all(t.dtype == self.dtype for t in received)
        return decode(received, x)

    def dense(self, xs):
        sent = torch.stack([encode(x, r) for r, x in enumerate(xs)])
        return torch.stack(
            [
                decode([model(sent, r, self.group) for model in self.models], x)
                for r, x in enumerate(xs)
            ]
        )

    def transformed(self, name):
        transform = TRANSFORMS[name]
        return lambda x, v: transform(self.local, x, v)

    def expected(self, name):
        result = TRANSFORMS[name](self.dense, self.xs, self.vs)
        if name in PUSHED:
            result = result.sum(2)
        elif name in PULLED:
            result = result.sum(0).transpose(0, 1)
        return result[self.group.rank]


def in_flight():
    return torch._C._distributed_c10d._get_work_registry_size()


def total(x):
    return funcol.all_reduce(x, "sum", dist.group.WORLD)


def function(forward, backward, jvp):
    methods = {
        "forward": lambda x: forward(x),
        "setup_context": lambda ctx, inputs, output: None,
        "backward": lambda ctx, grad: backward(grad),
        "jvp": lambda ctx, tangent: jvp(tangent),
    }
    attributes = {name: staticmethod(method) for name, method in methods.items()}
    attributes["generate_vmap_rule"] = True
    return type("HandWritten", (torch.autograd.Function,), attributes).apply


class TransformTestCase(RanksTestCase):
    world_size = WORLD_SIZE

    def check(self, problem, names=TRANSFORMS, prepare=lambda f: f, tolerance=1e-6):
        for name in names:
            before = in_flight()
            actual = prepare(problem.transformed(name))(*problem.args)
            expected = problem.expected(name)
            self.assertEqual(in_flight(), before, f"{name} did not wait")
            self.assertEqual(actual.device, problem.args[0].device)
            scale = expected.abs().max().item()
            self.assertGreater(scale, 1e-3)
            self.assertEqual(
                actual.cpu(),
                expected,
                atol=tolerance * max(scale, 1),
                rtol=0,
                msg=lambda text, name=name: f"{name}: {text}",
            )

    def check_compiled(self, problem, name, **options):
        if name == "backward":
            problem.local = torch.compile(problem.local, fullgraph=True, **options)
            self.check(problem, [name])
        else:
            compiler = functools.partial(torch.compile, fullgraph=True, **options)
            self.check(problem, [name], compiler)


@instantiate_parametrized_tests
class TestTransforms(TransformTestCase):
    @parametrize("name", COLLECTIVES)
    def test_against_dense_model(self, name):
        self.check(Problem([name]))

    def test_subgroup(self):
        group = dist.new_group([0, 2])
        if dist.get_rank() != 1:
            problem = Problem(COLLECTIVES, Group(group))
            self.check(problem, ["backward", "jvp", "jacrev"])

    def test_device_mesh(self):
        line = DeviceMesh("cpu", list(range(WORLD_SIZE)))
        grid = DeviceMesh("cpu", [list(range(WORLD_SIZE))])
        for group in (
            Group(line.get_group(), line),
            Group(grid.get_group(0), (grid, 0)),
            Group(grid.get_group(1), (grid, 1)),
        ):
            self.check(Problem(KINDS, group), ["backward", "jvp", "jacrev"])

    @parametrize("dtype", [torch.float16, torch.bfloat16])
    def test_half_precision(self, dtype):
        self.check(
            Problem(KINDS, dtype=dtype),
            ["backward", "dual", "jvp", "grad", "vmap", "jacfwd", "jacrev"],
            tolerance=8 * torch.finfo(dtype).eps,
        )

    def test_jvp_rule_returns_pending_result(self):
        identity = function(lambda x: x, lambda g: g, funcol._maybe_wrap_tensor)
        x, v = sample(4)[:2]
        self.assertEqual(func.jvp(identity, (x,), (v,)), (x, v))

    def test_hand_written_collective(self):
        problem = Problem(["all_reduce"])
        reduce = function(total, total, total)
        problem.calls = [lambda x, g: reduce(x)]
        self.check(problem)

    def test_hand_written_backward_is_not_reduced_again(self):
        xs = sample(4)
        reduce = function(total, lambda g: g, total)
        for name in ("backward", "grad"):
            grad = TRANSFORMS[name](reduce, xs[dist.get_rank()], None)
            self.assertEqual(grad, xs.sum(0).cos())

    def test_pending_result_as_input(self):
        xs, vs = sample(2), sample(2, seed=1)
        for name, transform in TRANSFORMS.items():
            x, v = total(xs[dist.get_rank()]), total(vs[dist.get_rank()])
            expected = transform(torch.sin, xs.sum(0), vs.sum(0))
            self.assertEqual(transform(torch.sin, x, v).clone(), expected, msg=name)

    def test_result_updated_in_place(self):
        problem = Problem(["all_reduce"])
        problem.models = [lambda xs, r, g: 3 * xs.sum(0)]
        for finish in (lambda y: y, funcol.wait_tensor):
            problem.calls = [lambda x, g, finish=finish: finish(total(x)).mul_(3)]
            self.check(problem, ["double_backward", "dual", "jvp", "grad", "vmap"])

    def test_result_answers_wait(self):
        problem = Problem(["all_reduce"])
        problem.calls = [lambda x, g: total(x).wait()]
        self.check(problem)

    def test_view_of_a_constant_answers_wait_in_a_dual_level(self):
        with forward_ad.dual_level():
            result = total(torch.ones(2, 3))
            self.assertEqual(result.t().wait(), torch.full((3, 2), 3.0))

    @parametrize("requires_grad", [False, True])
    def test_asynchronous_outside_transforms(self, requires_grad):
        store = dist.distributed_c10d._get_default_store()
        xs = sample(2, 3)
        if dist.get_rank() != 0:
            store.wait([self.id()], timedelta(seconds=60))
        out = total(xs[dist.get_rank()].requires_grad_(requires_grad)).t()
        store.set(self.id(), "returned")
        self.assertIsInstance(out, funcol.AsyncCollectiveTensor)
        self.assertEqual(out.clone(), xs.sum(0).t())


@instantiate_parametrized_tests
class TestTracing(TransformTestCase):
    world_size = 2

    @parametrize("tracing_mode,name", [("real", "jvp"), ("fake", "vmap_of_grad")])
    def test_make_fx(self, tracing_mode, name):
        problem = Problem(KINDS[:4])
        examples = [torch.ones_like(arg) for arg in problem.args]

        def trace(f):
            return make_fx(f, tracing_mode=tracing_mode)(*examples)

        self.check(problem, [name], trace)

    def test_transforms_of_a_traced_graph(self):
        problem = Problem(KINDS)
        problem.local = make_fx(lambda x: problem.local(x))(problem.args[1])
        self.check(problem, ["backward", "dual", "jvp", "grad", "hessian"])

    @parametrize("name", ["backward", "dual", "jvp", "vmap_of_grad"])
    def test_compile(self, name):
        names = KINDS if name == "backward" else KINDS[:2]
        self.check_compiled(Problem(names), name, backend="aot_eager")


@instantiate_parametrized_tests
@unittest.skipUnless(torch.cuda.is_available(), "needs a CUDA device")
class TestTransformsCUDA(TransformTestCase):
    """All ranks share one device."""

    @contextlib.contextmanager
    def stage_through_host(self):
        """Stand in for the operators that Gloo has for CPU tensors only."""

        def staged(op, input, *args):
            if isinstance(input, torch.Tensor):
                return funcol.wait_tensor(op(input.cpu(), *args)).cuda()
            outputs = op([t.cpu() for t in input], *args)
            return [funcol.wait_tensor(t).cuda() for t in outputs]

        with torch.library._scoped_library("_c10d_functional", "IMPL") as library:
            for name in (
                "all_gather_into_tensor",
                "all_gather_into_tensor_coalesced",
                "all_reduce_coalesced",
            ):
                op = getattr(torch.ops._c10d_functional, name)
                library.impl(name, functools.partial(staged, op), "CUDA")
            yield

    def nccl_group(self):
        """NCCL allows only one rank on a device, so each gets a group of its own."""
        groups = [dist.new_group([r], backend="nccl") for r in range(WORLD_SIZE)]
        return Group(groups[dist.get_rank()])

    @parametrize("name", COLLECTIVES)
    def test_gloo(self, name):
        with self.stage_through_host():
            self.check(Problem([name], device="cuda"))

    @parametrize("name", ["backward", "jvp", "jacrev"])
    def test_gloo_inductor(self, name):
        problem = Problem(["all_reduce", "all_to_all", "broadcast"], device="cuda")
        self.check_compiled(problem, name, backend="inductor")

    @unittest.skipUnless(dist.is_nccl_available(), "needs NCCL")
    def test_nccl(self):
        group = self.nccl_group()
        for name in COLLECTIVES:
            self.check(Problem([name], group, device="cuda"))
        self.check_compiled(Problem(KINDS, group, device="cuda"), "vmap_of_grad")


if __name__ == "__main__":
    run_tests()
