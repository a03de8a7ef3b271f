# Owner(s): ["oncall: distributed"]

import torch
import torch.nn.functional as F
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import loss_parallel
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.dtensor_transforms import DenseComparison


TARGET = torch.tensor([4, -100, 0, 2])
LOGITS = (4, 5), [Shard(1)]


@instantiate_parametrized_tests
class TestLossParallel(DenseComparison):
    def check(self, transform, loss, *constants):
        placed = [self.place(constant, [Replicate()]) for constant in constants]
        with loss_parallel():
            self.compare(
                transform,
                lambda x: loss(x, *placed).full_tensor(),
                lambda x: loss(x, *constants),
                LOGITS,
            )

    @parametrize(
        "transform",
        ["backward", "double_backward", "grad", "jvp", "forward_ad", "vmap"]
        + ["per_sample", "jacrev", "jacfwd", "jvp_of_grad", "backward_of_jvp"],
    )
    def test_cross_entropy(self, transform):
        batches_loss = transform in ("vmap", "per_sample", "jacfwd")
        if batches_loss and not hasattr(torch.library, "get_kernel"):
            self.skipTest("this release cannot batch a gather along a sharded dim")
        self.check(transform, F.cross_entropy, TARGET)

    @parametrize("transform", ["backward", "double_backward"])
    def test_weighted_and_unreduced(self, transform):
        def loss(x, target, weight):
            return F.cross_entropy(x, target, weight, reduction="none")

        self.check(transform, loss, TARGET, self.values(5).abs())

    def test_log_softmax_has_a_second_use(self):
        def loss(x, target):
            scores = x.log_softmax(1)
            return F.nll_loss(scores, target) + (scores.exp() * scores).sum()

        self.check("backward", loss, TARGET)

    def test_nll_loss_alone(self):
        self.check("backward", F.nll_loss, TARGET)

    def test_hook_changes_the_gradient_in_place(self):
        def loss(x, target):
            scores = x.log_softmax(1)
            scores.register_hook(lambda grad: grad.mul_(3))
            return F.nll_loss(scores, target)

        self.check("backward", loss, TARGET)

    def test_backward_sends_nothing(self):
        x = self.place(self.values(4, 5), [Shard(1)]).requires_grad_()
        with loss_parallel():
            loss = F.cross_entropy(x, TARGET)
            with CommDebugMode() as comms:
                loss.backward()
        self.assertEqual(comms.get_total_counts(), 0)


if __name__ == "__main__":
    run_tests()
