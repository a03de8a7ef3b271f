# Owner(s): ["oncall: distributed"]

import copy

import torch
from torch import func, nn
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    parallelize_module,
    RowwiseParallel,
)
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.dtensor_transforms import DenseComparison


TOKENS = torch.tensor([[4, 0, 2], [1, 4, 4]])


@instantiate_parametrized_tests
class TestBatchedIndexing(DenseComparison):
    @parametrize("style", [RowwiseParallel, ColwiseParallel], lambda s: s.__name__)
    def test_per_sample_gradients_of_an_embedding(self, style):
        torch.manual_seed(0)
        dense = nn.Embedding(5, 4, padding_idx=1).double()
        plan = style(input_layouts=Replicate(), output_layouts=Replicate())

        def per_sample(module):
            def loss(weight, tokens):
                params = {"weight": weight}
                return func.functional_call(module, params, tokens).sin().sum()

            return func.vmap(func.grad(loss), (None, 0))(module.weight, TOKENS)

        sharded = parallelize_module(copy.deepcopy(dense), self.mesh, plan)
        self.assertDense(per_sample(sharded), per_sample(dense))

    def test_each_example_has_its_own_indices(self):
        x, pick = self.values(2, 5, 4), func.vmap(lambda x, i: x[i])
        placed = self.place(x, [Shard(2)]), self.place(TOKENS, [Replicate()])
        self.assertDense(pick(*placed), pick(x, TOKENS))

    def test_plain_indices_are_still_refused(self):
        weight = self.place(self.values(5, 4), [Shard(1)])
        with self.assertRaisesRegex(RuntimeError, "mixed"):
            func.vmap(nn.functional.embedding, (0, None))(TOKENS, weight)


if __name__ == "__main__":
    run_tests()
