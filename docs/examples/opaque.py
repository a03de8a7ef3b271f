"""A tensor subclass that carries a quantizer through torch.compile and autograd."""

import torch
from torch._custom_class_base import CustomClassBase
from torch._dynamo.testing import CompileCounterWithBackend
from torch._library.opaque_object import MemberType, register_custom_class
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only


class Quantizer(CustomClassBase):
    def __init__(self, step):
        self.step = step


register_custom_class(
    Quantizer,
    typ="symbolic",
    guard_fn=lambda quantizer: [quantizer.step],  # another step recompiles
    members={"step": MemberType.USE_REAL},  # what traced code may read
)


class Quantized(torch.Tensor):
    """Rounds the result of sin to a multiple of its quantizer's step."""

    def __new__(cls, plain, quantizer):
        return torch.Tensor._make_wrapper_subclass(
            cls, plain.shape, strides=plain.stride(), dtype=plain.dtype, device=plain.device
        )

    def __init__(self, plain, quantizer):
        self.plain = plain
        self.quantizer = quantizer

    def __repr__(self):
        return f"Quantized({self.plain})"

    def __tensor_flatten__(self):
        return ["plain", "quantizer"], None

    @staticmethod
    def __tensor_unflatten__(inner, context, outer_size, outer_stride):
        return Quantized(inner["plain"], inner["quantizer"])

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        operands = (args, kwargs or {})
        quantizer = next(t.quantizer for t in tree_leaves(operands) if isinstance(t, cls))
        plain_args, plain_kwargs = tree_map_only(cls, lambda t: t.plain, operands)
        out = func(*plain_args, **plain_kwargs)
        if func is torch.ops.aten.sin.default:
            out = (out / quantizer.step).round() * quantizer.step
        out = tree_map_only(torch.Tensor, lambda t: cls(t, quantizer), out)
        return return_and_correct_aliasing(func, *operands, out)


def wave(x):
    return x.sin() * 2


counter = CompileCounterWithBackend("aot_eager")
compiled = torch.compile(wave, backend=counter, fullgraph=True)

for step, compilations in (0.25, 1), (0.25, 1), (0.5, 2):
    quantizer = Quantizer(step)
    x = Quantized(torch.linspace(0, 1, 4), quantizer).requires_grad_()
    out = compiled(x)
    out.sum().backward()

    torch.testing.assert_close(out.plain, wave(x).plain)
    assert out.quantizer is quantizer and x.grad.quantizer is quantizer
    assert counter.frame_count == compilations
    print(f"step {step}: {out.plain.tolist()}, compilations so far: {counter.frame_count}")
