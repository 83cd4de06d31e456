"""Linear layers that a recurrence applies at every step, with one weight gradient per pass.

Autograd would form a full-size gradient at each step from a few dozen rows and add them all up, which costs more than
the arithmetic itself. Here each step only keeps its rows, and one large product at the end gives the same gradient.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .linear import Linear, packed, product, product_back

Uses = list[tuple[Tensor, Tensor]]  # (input, gradient of the output) for each step


class LiveRows:
    """The rows of a gradient that are not all zero. A beam that the search gave up has none of the loss."""

    def __init__(self, gradient: Tensor) -> None:
        self.count, self.rows = len(gradient), None
        if gradient.is_cpu and not gradient[:, 0].all():  # an accelerator would have to wait for the host
            rows = gradient.abs().amax(1).nonzero()[:, 0]
            self.rows = rows if 0 < len(rows) < self.count else None

    def __call__(self, values: Tensor) -> Tensor:
        return values if self.rows is None else values.index_select(0, self.rows)

    def restore(self, values: Tensor) -> Tensor:
        if self.rows is None:
            return values
        return values.new_zeros(self.count, values.shape[1]).index_copy_(0, self.rows, values)


class _Gather(torch.autograd.Function):
    """Hands out a token. Autograd comes back to it only after every step that took the token."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, uses: Uses) -> Tensor:
        ctx.uses = uses
        return weight.new_zeros(())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        inputs, gradients = (torch.cat(column) for column in zip(*ctx.uses, strict=True))
        ctx.uses.clear()
        of_weight, of_bias, _ = ctx.needs_input_grad
        return (
            product(gradients.T, inputs.to(gradients.dtype).T) if of_weight else None,
            gradients.sum(0) if of_bias else None,
            None,
        )


class _Use(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, token: Tensor, layer: "_Prepared") -> Tensor:
        ctx.save_for_backward(inputs, layer.weight)
        ctx.uses = layer.uses
        return product(inputs, layer.packed_weight, layer.bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        inputs, weight = ctx.saved_tensors
        live = LiveRows(gradient)
        gradient = live(gradient)
        ctx.uses.append((live(inputs), gradient))
        input_gradient = None
        if ctx.needs_input_grad[0]:
            input_gradient = live.restore(product_back(gradient, weight.to(gradient.dtype)))
        return input_gradient, weight.new_zeros(()), None


class _Prepared:
    def __init__(self, layer: Linear, inputs: Tensor) -> None:
        self.weight, self.bias = layer.weight.detach(), layer.bias
        self.packed_weight = packed(inputs, self.weight)
        self.uses: Uses = []
        self.token = _Gather.apply(layer.weight, layer.bias, self.uses)


class Products:
    """Applies `Linear` layers to [rows, width] inputs. Make one for each pass over a batch."""

    def __init__(self) -> None:
        self._prepared: dict[nn.Module, Any] = {}

    def once(self, module: nn.Module, prepare: Callable[[], Any]) -> Any:
        """What `prepare` gave on the module's first use in this pass."""
        if module not in self._prepared:
            self._prepared[module] = prepare()
        return self._prepared[module]

    def __call__(self, layer: nn.Module, inputs: Tensor) -> Tensor:
        # A layer that was swapped for another kind (an adapter, say) must run its own forward.
        if type(layer) is not Linear:
            return layer(inputs)
        prepared = self.once(layer, lambda: _Prepared(layer, inputs))
        if torch.is_grad_enabled():
            return _Use.apply(inputs, prepared.token, prepared)
        return product(inputs, prepared.packed_weight, prepared.bias)
