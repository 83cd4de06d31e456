"""Additive attention over an image's regions (PMM, Eq 8 to 10), for many captions per image."""

from typing import Any

import torch
from torch import Tensor, nn

from .decoder import Rows
from .linear import Linear
from .products import Products


class _Scores(torch.autograd.Function):
    """sigmoid(keys[image] + query) @ weight. Autograd would make two more passes over [rows, regions, size]."""

    @staticmethod
    def forward(ctx: Any, keys: Tensor, image: Tensor, query: Tensor, weight: Tensor) -> Tensor:
        match = keys.index_select(0, image).add_(query[:, None]).sigmoid_()
        ctx.save_for_backward(match, image, weight)
        ctx.keys_shape = keys.shape
        return (weight.expand(len(match), 1, -1) @ match.mT)[:, 0]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:
        match, image, weight = ctx.saved_tensors
        gradient = gradient.to(match.dtype)
        slope = torch.ops.aten.sigmoid_backward(gradient[:, :, None].expand_as(match), match)
        of_keys = slope.new_zeros(ctx.keys_shape).index_add_(0, image, slope).mul_(weight)
        return of_keys, None, slope.sum(1) * weight, (gradient[:, None] @ match).sum(0)


class RegionAttention(nn.Module):
    """tanh(x) is 2 sigmoid(2x) - 1, a softmax ignores the constant, and a CPU does sigmoid in a third of the time."""

    def __init__(self, width: int, attention_size: int) -> None:
        super().__init__()
        self.key = Linear(width, attention_size)
        self.query = Linear(width, attention_size, bias=False)
        self.score = Linear(attention_size, 1, bias=False)

    def keys(self, regions: Tensor) -> Tensor:
        return 2 * self.key(regions)

    def forward(
        self, hidden: Tensor, keys: Tensor, regions: Tensor, rows: Rows, linear: Products
    ) -> tuple[Tensor, Tensor]:
        """The attended features [rows, width] and the weights [rows, regions]. `keys` and `regions` are per image."""
        weights = _Scores.apply(keys, rows.image, 2 * linear(self.query, hidden), 2 * self.score.weight).softmax(-1)
        # The weights go to their image's regions, which is far less to move than the regions to each row.
        grid = weights.new_zeros(len(regions) * rows.slots, weights.shape[1]).index_copy_(0, rows.cell, weights)
        attended = grid.view(len(regions), rows.slots, -1) @ regions  # [images, slots, width]
        return attended.flatten(0, 1).index_select(0, rows.cell), weights
