"""An operator computed by NumPy, under torch.func, checked against torch.sinh."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, func
from torch.testing import assert_close


@torch.library.custom_op("example::sinh", mutates_args=())
def sinh(x: Tensor) -> Tensor:
    return torch.from_numpy(np.sinh(x.numpy()))


def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)
    ctx.save_for_forward(*inputs)


def times_cosh(ctx: Any, change: Tensor) -> Tensor:
    """The Jacobian is diagonal, so one formula serves both directions."""
    return change * ctx.saved_tensors[0].cosh()


sinh.register_autograd(times_cosh, setup_context=setup_context)
sinh.register_jvp(times_cosh, setup_context=setup_context)

x = torch.linspace(-1, 1, 3)
for transform in (func.jacrev, func.jacfwd, func.hessian):
    assert_close(transform(sinh)(x), transform(torch.sinh)(x))
    print(f"{transform.__name__}: matches torch.sinh")
