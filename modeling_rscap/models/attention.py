"""Additive attention over an image's regions (PMM, Eq 8 to 10), for many captions per image."""

from typing import Any

import torch
from torch import Tensor, nn

from .decoder import Context, Rows
from .linear import Linear
from .prefix_tree import precise_dtype
from .products import LiveRows, Products

_LARGEST_EXPONENT = 80  # fp32 ends at 88. The limit can only matter once a query's element is past 30.


def _exponential(values: Tensor) -> Tensor:
    return values.to(precise_dtype(values)).clamp(-_LARGEST_EXPONENT, _LARGEST_EXPONENT).exp_()


def _match(of_keys: Tensor, image: Tensor, of_query: Tensor) -> Tensor:
    """sigmoid(key + query), as exp(query) / (exp(query) + exp(-key)): [rows, regions, size]."""
    sums = of_keys.index_select(0, image).add_(of_query[:, None])
    return torch.div(of_query[:, None], sums, out=sums)


class _Scores(torch.autograd.Function):
    """sigmoid(keys[image] + query) @ weight. The sigmoids cost less to work out again than to keep."""

    @staticmethod
    def forward(ctx: Any, keys: Tensor, of_keys: Tensor, image: Tensor, query: Tensor, weight: Tensor) -> Tensor:
        of_query = _exponential(query)
        ctx.save_for_backward(of_keys, image, of_query, weight)
        match = _match(of_keys, image, of_query)
        return (weight.to(match.dtype).expand(len(match), 1, -1) @ match.mT)[:, 0]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, Tensor, Tensor]:
        of_keys, image, of_query, weight = ctx.saved_tensors
        live = LiveRows(gradient)
        match, gradient = _match(of_keys, live(image), live(of_query)), live(gradient).to(of_keys.dtype)
        for_weight = (gradient[:, None] @ match).sum(0)
        slope = match.addcmul_(match, match, value=-1).mul_(gradient[:, :, None])
        for_keys = torch.zeros_like(of_keys).index_add_(0, live(image), slope).mul_(weight)
        return for_keys, None, None, live.restore(slope.sum(1) * weight), for_weight


class RegionAttention(nn.Module):
    """tanh(x) is 2 sigmoid(2x) - 1, and a softmax ignores the constant.

    The sigmoid of a sum needs an exponential of each part only, not one for every pair of a caption and a region.
    """

    def __init__(self, width: int, attention_size: int) -> None:
        super().__init__()
        self.key = Linear(width, attention_size)
        self.query = Linear(width, attention_size, bias=False)
        self.score = Linear(attention_size, 1, bias=False)

    def look(self, regions: Tensor) -> Context:
        keys = 2 * self.key(regions)
        return keys, _exponential(-keys.detach()), regions

    def forward(self, hidden: Tensor, context: Context, rows: Rows, linear: Products) -> tuple[Tensor, Tensor]:
        """The attended features [rows, width] and the weights [rows, regions]. `context` is from `look`."""
        keys, of_keys, regions = context
        scores = _Scores.apply(keys, of_keys, rows.image, 2 * linear(self.query, hidden), 2 * self.score.weight)
        weights = scores.softmax(-1).to(hidden.dtype)
        # The weights go to their image's regions, which is far less to move than the regions to each row.
        grid = weights.new_zeros(len(regions) * rows.slots, weights.shape[1]).index_copy_(0, rows.cell, weights)
        attended = grid.view(len(regions), rows.slots, -1) @ regions  # [images, slots, width]
        return attended.flatten(0, 1).index_select(0, rows.cell), weights
