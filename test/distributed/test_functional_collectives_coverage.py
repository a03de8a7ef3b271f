# Owner(s): ["module: c10d"]

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
import torch.distributed.tensor
from torch import func
from torch._library.utils import lookup_op
from torch.testing._internal.common_utils import (
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)
from torch.testing._internal.distributed.ranks import RanksTestCase


NAMES = sorted(
    name
    for name in torch._C._dispatch_get_all_op_names()
    if name.startswith(("_c10d_functional", "_dtensor::"))
    and any("Tensor" in str(a.type) for a in lookup_op(name)._schema.arguments)
)
REFUSED = ("_wrap_tensor_autograd", "isend", "irecv", "batch_p2p_ops")


def bind(name):
    """The operator as a function of one tensor."""
    op = lookup_op(name)
    values = {
        "group_name": dist.group.WORLD.group_name,
        "group_size": 2,
        "reduce_op": "sum",
        "input_split_sizes": [2, 2],
        "output_split_sizes": [2, 2],
        "op_list": ["isend"],
        "peer_list": [0],
        "tag_list": [0],
        "shard_dim": 1,
        "config": None,
    }

    def f(x):
        args, kwargs = [], {}
        for argument in op._schema.arguments:
            if argument.name == "out":
                kwargs["out"] = torch.cat([x, x]) if "gather" in name else x[:2].clone()
            elif "Tensor" in str(argument.type):
                args.append(
                    x.clone() if str(argument.type) == "Tensor" else [x.clone()]
                )
            else:
                args.append(values.get(argument.name, 0))
        result = op(*args, **kwargs)
        return funcol.wait_tensor(result[0] if isinstance(result, list) else result)

    return f


@instantiate_parametrized_tests
class TestEveryOperator(RanksTestCase):
    @parametrize("name", NAMES, name_fn=lambda name: name.replace("::", "_"))
    def test_has_rules_or_refuses(self, name):
        f, (x, v) = bind(name), self.sample(2, 4, 2)[self.rank]
        if name.endswith(REFUSED):
            with self.assertRaisesRegex(NotImplementedError, name):
                func.jvp(f, (x,), (v,))
            return
        try:
            value, slope = f(x), f(v)
        except RuntimeError as error:
            self.assertRegex(str(error), "does not support alltoall")
            self.skipTest("this release's Gloo cannot run the operator")
        self.assertEqual(func.jvp(f, (x,), (v,)), (value, slope))
        self.assertEqual(func.vmap(f)(torch.stack([x, v])), torch.stack([value, slope]))

        # Over the group, <f(v), w> equals <v, the gradient of <f(x), w>>.
        weight = self.sample(*value.shape, seed=1)[self.rank]
        gradient = func.grad(lambda x: (f(x) * weight).sum())(x)
        products = torch.stack([(slope * weight).sum(), (v * gradient).sum()])
        dist.all_reduce(products)
        self.assertEqual(products[0], products[1])


if __name__ == "__main__":
    run_tests()
