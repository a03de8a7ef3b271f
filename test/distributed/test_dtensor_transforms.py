# Owner(s): ["oncall: distributed"]

import copy

import torch
import torch.nn.functional as F
from torch import func, nn
from torch.autograd import forward_ad
from torch.distributed.tensor import (
    DeviceMesh,
    distribute_tensor,
    DTensor,
    Partial,
    Replicate,
    Shard,
)
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.experimental import local_map
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    parallelize_module,
    PrepareModuleInput,
    PrepareModuleOutput,
    RowwiseParallel,
    SequenceParallel,
)
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.dtensor_transforms import (
    DenseComparison,
    TRANSFORMS,
)


ROWS, COLUMNS, WHOLE = [Shard(0)], [Shard(1)], [Replicate()]
PLAN = {"0": ColwiseParallel(), "2": RowwiseParallel()}


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 4)).double()


def gathered(f):
    return lambda *args: f(*args).full_tensor()


@instantiate_parametrized_tests
class TestTransforms(DenseComparison):
    @parametrize("transform", TRANSFORMS)
    def test_colwise_and_rowwise(self, transform):
        self.compare_modules(transform, mlp(), PLAN, (3, 4))

    @parametrize("transform", ["per_sample", "hessian"])
    def test_input_is_a_vector(self, transform):
        self.compare_modules(transform, mlp(), PLAN, (4,))

    @parametrize("transform", ["grad", "jvp", "per_sample", "backward_of_jvp"])
    def test_sequence_parallel(self, transform):
        block = nn.Sequential(nn.Identity(), nn.LayerNorm(4), *mlp(), nn.Identity())
        plan = {
            "0": PrepareModuleInput(
                input_layouts=Replicate(), desired_input_layouts=Shard(1)
            ),
            "1": SequenceParallel(),
            "2": ColwiseParallel(input_layouts=Shard(1)),
            "4": RowwiseParallel(output_layouts=Shard(1), use_local_output=False),
            "5": PrepareModuleOutput(
                output_layouts=Shard(1), desired_output_layouts=Replicate()
            ),
        }
        self.compare_modules(transform, block, plan, (2, 4, 4))

    @parametrize("transform", ["grad", "jvp", "forward_ad", "jacfwd", "jvp_of_grad"])
    @parametrize("style", [RowwiseParallel, ColwiseParallel], lambda s: s.__name__)
    def test_embedding(self, transform, style):
        tokens, dense = torch.tensor([[4, 0, 2], [1, 4, 3]]), nn.Embedding(5, 4)
        plan = style(input_layouts=Replicate(), output_layouts=Replicate())
        sharded = parallelize_module(copy.deepcopy(dense), self.mesh, plan)
        self.compare(
            transform,
            lambda w: func.functional_call(sharded, {"weight": w}, tokens),
            lambda w: F.embedding(tokens, w),
            ((5, 4), sharded.weight.placements),
        )

    @parametrize("transform", TRANSFORMS)
    def test_local_map_of_uneven_shards(self, transform):
        def terms(x, w):
            return (x * w).sin().sum(0)

        def sharded(x, w):
            # Crossing by hand is the only way to name a gradient's layout everywhere.
            w = w.to_local(grad_placements=[Partial()])
            return local_map(terms, [Partial()], (ROWS, None))(x, w).full_tensor()

        self.compare(transform, sharded, terms, ((5, 3), ROWS), ((3,), WHOLE))

    @parametrize("transform", ["vjp", "jvp", "forward_ad", "vmap", "jacrev", "jacfwd"])
    def test_result_is_a_dtensor(self, transform):
        def f(x, w):
            return (x @ w).tanh()

        self.compare(transform, f, f, ((4, 3), ROWS), ((3, 2), WHOLE))

    @parametrize("transform", ["jvp", "forward_ad", "vmap", "jvp_of_grad", "jacfwd"])
    def test_redistribute(self, transform):
        def sharded(x, w):
            rows = (x @ w).redistribute(placements=ROWS, async_op=True).sin()
            return rows.redistribute(placements=[Shard(-1)]).full_tensor()

        arguments = ((3, 4), COLUMNS), ((4, 5), ROWS)
        self.compare(transform, sharded, lambda x, w: (x @ w).sin(), *arguments)

    def test_tangent_is_laid_out_unlike_its_value(self):
        x, v = self.values(4, 4), self.values(4, 4, seed=1)
        point = (self.place(x, ROWS),), (self.place(v, COLUMNS).t(),)
        _, tangent = func.jvp(lambda x: x.sin().to_local(), *point)
        self.assertEqual(tangent, (x.cos() * v.t()).chunk(2)[self.rank])

    def test_batch_is_the_sharded_dim(self):
        x = self.values(4, 3)
        result = func.vmap(gathered(torch.sin))(self.place(x, ROWS))
        self.assertEqual(result, x.sin())

    def test_vmap_sends_one_collective(self):
        module = parallelize_module(mlp(), self.mesh, PLAN)
        with CommDebugMode() as comms:
            func.vmap(module)(self.values(8, 3, 4))
        self.assertEqual(comms.get_total_counts(), 1)

    def test_missing_tangent_is_not_multiplied_by_infinity(self):
        mask = torch.tensor([0, -torch.inf, 0], dtype=torch.float64)

        def f(x, mask=mask):
            return ((x + mask) / 2 * 3).softmax(-1)

        placed = self.place(mask, WHOLE)
        self.compare("jvp", gathered(lambda x: f(x, placed)), f, ((4, 3), ROWS))

    def test_missing_tangents_of_plain_tensors(self):
        self.place(self.values(2), ROWS).sin()
        x, c = self.values(2, 1).float(), self.values(3, seed=1)

        def f(x):
            y = torch.cat([2 - x / 3, c[:, None].float()]) * 4 + 1
            y = torch.sub(2, y) + y.where(y > 9, 0.5)
            return torch.sub(c, y, alpha=2) / c + c / y

        reverse = torch.autograd.functional.jvp(f, x, x.cos())
        self.assertEqual(func.jvp(f, (x,), (x.cos(),)), reverse, rtol=1e-4, atol=1e-4)

    def test_plain_tensor_is_still_not_mixed_in(self):
        x, plain = self.place(self.values(4), ROWS), torch.zeros(()).expand(4)
        with self.assertRaisesRegex(RuntimeError, "mixed"):
            func.jvp(lambda x: x + plain, (x,), (x,))

    def test_wrapper_has_the_layout_of_one_example(self):
        def f(x):
            self.assertEqual((x.placements, x.device_mesh), ((Shard(1),), self.mesh))
            self.assertFalse(hasattr(x.to_local(), "placements"))
            with self.assertRaisesRegex(RuntimeError, "got a DTensor"):
                DTensor.from_local(x, self.mesh, ROWS)
            return x.full_tensor().sum()

        func.vmap(func.grad(f), 1)(self.place(self.values(2, 3, 4), [Shard(2)]))

    def test_plain_tensor_has_no_layout(self):
        def f(x):
            return x + 1 if hasattr(x, "to_local") else x - 1

        x = torch.zeros(2)
        self.assertEqual(torch.compile(f, backend="eager", fullgraph=True)(x), x - 1)
        x.placements = "its own"
        self.assertEqual(x.placements, "its own")

    def test_tangent_of_a_partial_maximum_is_refused(self):
        def f(x):
            return DTensor.from_local(x, self.mesh, [Partial("max")]).full_tensor()

        xs = self.sample(2, 3)
        self.assertEqual(func.vmap(f)(xs[self.rank]), xs.amax(0))
        with forward_ad.dual_level():
            with self.assertRaisesRegex(NotImplementedError, "from_local.*max"):
                f(forward_ad.make_dual(xs[self.rank], xs[self.rank]))

    def test_distribute_tensor_refuses_a_tangent(self):
        x = self.values(4)
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, x.cos())
            self.assertDense(distribute_tensor(dual.detach(), self.mesh, ROWS), x)
            with self.assertRaisesRegex(NotImplementedError, "distribute_tensor"):
                distribute_tensor(dual, self.mesh, ROWS)

    def test_tangent_of_a_plain_tensor_is_no_dtensor(self):
        x = self.values(4)
        with forward_ad.dual_level():
            with self.assertRaisesRegex(RuntimeError, "cannot be a DTensor"):
                forward_ad.make_dual(x, self.place(x, WHOLE))

    def test_another_mesh_is_refused_as_in_eager_mode(self):
        def f(x, mesh):
            return x.redistribute(mesh, WHOLE).to_local().sum()

        x, other = self.place(self.values(4), ROWS), DeviceMesh("cpu", [[0, 1]])
        self.assertDense(func.grad(f)(x, self.mesh), self.values(4) ** 0)
        with self.assertRaisesRegex(NotImplementedError, "another mesh"):
            func.grad(f)(x, other)

    def test_write_to_a_local_tensor_is_refused_as_in_autograd(self):
        def f(x):
            y = x.sin()
            y.to_local().mul_(2)
            return y.full_tensor().sum()

        with self.assertRaisesRegex(RuntimeError, "modified inplace"):
            func.grad(f)(self.place(self.values(4), ROWS))

    def test_training_step_compiles_whole(self):
        dense, module = mlp(), parallelize_module(mlp(), self.mesh, PLAN)
        for f in (dense, torch.compile(module, backend="aot_eager", fullgraph=True)):
            f(self.values(3, 4)).sin().sum().backward()
        self.assertDense(module[0].weight.grad, dense[0].weight.grad)


@instantiate_parametrized_tests
class TestTwoDims(DenseComparison):
    world_size = 4

    @parametrize(
        "transform",
        ["double_backward", "forward_ad", "per_sample", "jacrev", "jvp_of_grad"],
    )
    def test_data_and_tensor_parallel(self, transform):
        def sharded(x, up, down):
            hidden = (x @ up).redistribute(placements=[Shard(0), Shard(1)])
            local = hidden.to_local().tanh()
            hidden = DTensor.from_local(local, self.mesh, hidden.placements)
            return (hidden @ down).full_tensor()

        self.compare(
            transform,
            sharded,
            lambda x, up, down: (x @ up).tanh() @ down,
            ((4, 3), [Shard(0), Replicate()]),
            ((3, 4), [Replicate(), Shard(1)]),
            ((4, 2), [Replicate(), Shard(0)]),
        )


if __name__ == "__main__":
    run_tests()
