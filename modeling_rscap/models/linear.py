"""Linear layers on the quickest fp32 matrix product that this machine's torch has.

Torch sends them to MKL, which leaves AVX-512 unused on AMD processors. oneDNN, also part of torch, uses it, and is
twice as fast there. With AVX2 alone it wins only on the few rows of a recurrent step, once the weights are packed. The
precision is the same.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_VECTORS = torch.backends.cpu.get_cpu_capability()
# These are the operators that torch's own compiler calls. They are not public, so a torch without them must still work.
_HAS_ONEDNN = _VECTORS in ("AVX2", "AVX512") and all(
    hasattr(torch.ops.mkldnn, name) for name in ("_linear_pointwise", "_reorder_linear_weight")
)
_FEWEST_WEIGHTS = 2**16  # for a smaller layer, the call costs more than it saves


def suits_onednn(inputs: Tensor, weight: Tensor, packing: bool = False) -> bool:
    return (
        _HAS_ONEDNN
        and (packing or _VECTORS == "AVX512")
        and weight.is_cpu
        and weight.numel() >= _FEWEST_WEIGHTS
        and inputs.dtype == weight.dtype == torch.float32
        and bool(torch.backends.mkldnn.enabled)
        and not (torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling())
        and not torch.jit.is_tracing()  # type: ignore[attr-defined]
    )


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + bias`, where no gradient is wanted."""
    if not (weight.is_mkldnn or suits_onednn(inputs, weight)):
        return functional.linear(inputs, weight, bias)
    # oneDNN compiles and keeps a kernel for each shape, at a millisecond and a megabyte each, so we give it few.
    rows = len(inputs)
    if inputs.ndim == 2 and (spare := -rows % (4 if rows < 64 else 8)):
        return product(functional.pad(inputs, (0, 0, 0, spare)), weight, bias)[:rows].detach()
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def product_back(gradient: Tensor, weight: Tensor) -> Tensor:
    """`gradient @ weight`, for a few rows."""
    if suits_onednn(gradient, weight) or not weight.is_cpu:
        return product(gradient, weight.T)
    # MKL would share out the weight's columns. It is a quarter quicker for each thread to read whole rows.
    parts = math.gcd(torch.get_num_threads(), len(weight))
    return (gradient.unflatten(1, (parts, -1)).transpose(0, 1) @ weight.unflatten(0, (parts, -1))).sum(0)


def packed(inputs: Tensor, weight: Tensor) -> Tensor:
    """`weight` laid out for many calls of `product` on inputs like these."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, 32) if suits_onednn(inputs, weight, True) else weight


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return product(inputs, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        rows, (of_inputs, of_weight, of_bias) = gradient.flatten(0, -2), ctx.needs_input_grad
        return (
            product(gradient, weight.T) if of_inputs else None,
            product(rows.T, inputs.flatten(0, -2).T) if of_weight else None,
            rows.sum(0) if of_bias else None,
        )


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `functional.linear`, argument names included."""
    if input.ndim > 1 and suits_onednn(input, weight):
        return _Product.apply(input, weight, bias)
    return functional.linear(input, weight, bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class QuickLinears(TorchFunctionMode):
    """Within this context, other libraries' layers use `linear` too."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return (linear if func is functional.linear else func)(*args, **(kwargs or {}))
