# Owner(s): ["oncall: distributed"]

from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.testing._internal.common_utils import run_tests
from torch.testing._internal.distributed.dtensor_transforms import DenseComparison


class TestPartialGradients(DenseComparison):
    def test_to_local(self):
        def sharded(x):
            terms = 2 * x.sum(0).to_local()
            return DTensor.from_local(terms, self.mesh, [Partial()]).full_tensor()

        self.compare("backward", sharded, lambda x: 2 * x.sum(0), ((4, 3), [Shard(0)]))

    def test_partial_gradient_of_a_partial_sum(self):
        def sharded(x, w):
            total = DTensor.from_local(x.to_local().sum(0), self.mesh, [Partial()])
            return (total.redistribute(placements=[Replicate()]) * w).full_tensor()

        arguments = [((4, 3), [Shard(0)])] * 2
        self.compare("backward", sharded, lambda x, w: x.sum(0) * w, *arguments)


if __name__ == "__main__":
    run_tests()
