"""Linear layers that a recurrence applies at every step, with one weight gradient per pass.

Autograd would form a full-size gradient at each step from a few dozen rows and add them all up, which costs more than
the arithmetic itself. Here each step only keeps its rows, and one large product at the end gives the same gradient.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Uses = list[tuple[Tensor, Tensor]]  # (input, gradient of the output) for each step


class _Gather(torch.autograd.Function):
    """Hands out a token. Autograd comes back to it only after every step that took the token."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, uses: Uses) -> Tensor:
        ctx.uses = uses
        return weight.new_zeros(())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, None]:
        inputs, gradients = (torch.cat(column) for column in zip(*ctx.uses, strict=True))
        ctx.uses.clear()
        return gradients.T @ inputs.to(gradients.dtype), None


class _Use(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, token: Tensor, weight: Tensor, uses: Uses) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.uses = uses
        return functional.linear(inputs, weight)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        inputs, weight = ctx.saved_tensors
        ctx.uses.append((inputs, gradient))
        input_gradient = gradient @ weight.to(gradient.dtype) if ctx.needs_input_grad[0] else None
        return input_gradient, weight.new_zeros(()), None, None


class Products:
    """Applies `nn.Linear` layers to [rows, width] inputs. Make one for each pass over a batch."""

    def __init__(self) -> None:
        self._layers: dict[nn.Module, tuple[Tensor, Uses]] = {}

    def __call__(self, layer: nn.Linear, inputs: Tensor) -> Tensor:
        # A layer that was swapped for another kind (an adapter, say) must run its own forward.
        if type(layer) is not nn.Linear or not (torch.is_grad_enabled() and layer.weight.requires_grad):
            return layer(inputs)
        if layer not in self._layers:
            uses: Uses = []
            self._layers[layer] = _Gather.apply(layer.weight, uses), uses
        token, uses = self._layers[layer]
        outputs: Tensor = _Use.apply(inputs, token, layer.weight.detach(), uses)
        return outputs if layer.bias is None else outputs + layer.bias
