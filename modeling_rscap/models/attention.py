"""Additive attention over an image's regions (PMM, Eq 8 to 10), for many captions per image.

tanh(x) is 2 sigmoid(2x) - 1, and a softmax ignores the constant. The sigmoid of a sum needs an exponential of each part
only, not one for every pair of a caption and a region, so it costs less to work out again than to keep. As in
`products`, the gradient of what all the steps share is formed once per pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from .decoder import Context, Rows
from .linear import Linear
from .prefix_tree import precise_dtype
from .products import LiveRows, Products, Uses

_LARGEST_EXPONENT = 80  # fp32 ends at 88. The limit can only matter once a query's element is past 30.
_BLOCK_ELEMENTS = 2**20  # on a CPU, this many stay in the cache from one operation to the next


def _exponential(values: Tensor) -> Tensor:
    return values.to(precise_dtype(values)).clamp(-_LARGEST_EXPONENT, _LARGEST_EXPONENT).exp_()


def _on_grid(values: Tensor, rows: Rows, images: int) -> Tensor:
    """[rows, size] -> [images, slots, size]. That is far less to move than the regions to each row."""
    grid = values.new_zeros(images * rows.slots, values.shape[1])
    return grid.index_copy_(0, rows.cell, values).view(images, rows.slots, -1)


@dataclass
class _Shared:
    of_keys: Tensor  # [images, regions, size], exp(-key)
    regions: Tensor  # [images, regions, width]
    score: Tensor  # [1, size]
    # What the backward steps leave for `_Gather`.
    slopes: Tensor | None = None
    for_score: list[Tensor] = field(default_factory=list)
    uses: Uses = field(default_factory=list)

    def matches(self, of_query: Tensor, image: Tensor, slots: int) -> Iterator[tuple[slice, Tensor]]:
        """sigmoid(key + query), as exp(query) / (exp(query) + exp(-key)): [rows, regions, size], a block at a time."""
        full = len(image) == len(self.of_keys) * slots  # rows come image by image, so a full grid needs no gathering
        unit = slots if full else 1
        size = unit * max(1, _BLOCK_ELEMENTS // (unit * self.of_keys[0].numel())) if image.is_cpu else len(image)
        for start in range(0, len(image), size):
            block = slice(start, start + size)
            if full:
                of_keys = self.of_keys[start // slots : block.stop // slots, None]
                sums = (of_keys + of_query[block].unflatten(0, (-1, slots, 1))).flatten(0, 1)
            else:
                sums = self.of_keys.index_select(0, image[block]).add_(of_query[block, None])
            yield block, torch.div(of_query[block, None], sums, out=sums)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, keys: Tensor, regions: Tensor, score: Tensor, shared: _Shared) -> Tensor:
        ctx.shared = shared
        return score.new_zeros(())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        shared = ctx.shared
        weights, gradients = (torch.cat(column, dim=1) for column in zip(*shared.uses, strict=True))
        for_keys, for_score = shared.slopes.mul_(shared.score), torch.stack(shared.for_score).sum(0)
        shared.slopes, shared.for_score, shared.uses = None, [], []
        return for_keys, weights.mT @ gradients, for_score, None


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, token: Tensor, shared: _Shared, rows: Rows) -> tuple[Tensor, Tensor]:
        of_query = _exponential(query)
        matches = shared.matches(of_query, rows.image, rows.slots)
        scores = torch.cat([shared.score.expand(len(match), 1, -1) @ match.mT for _, match in matches])
        weights = scores[:, 0].softmax(-1, dtype=of_query.dtype)
        ctx.save_for_backward(of_query, weights)
        ctx.shared, ctx.rows = shared, rows
        attended = _on_grid(weights, rows, len(shared.regions)) @ shared.regions
        return attended.flatten(0, 1).index_select(0, rows.cell).to(query.dtype), weights

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, of_attended: Tensor, of_weights: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (of_query, weights), shared, rows = ctx.saved_tensors, ctx.shared, ctx.rows
        grids = [_on_grid(values.to(weights.dtype), rows, len(shared.regions)) for values in (weights, of_attended)]
        shared.uses.append(tuple(grids))
        of_weights = of_weights + (grids[1] @ shared.regions.mT).flatten(0, 1).index_select(0, rows.cell)
        of_scores = weights * (of_weights - (weights * of_weights).sum(1, keepdim=True))

        live = LiveRows(of_scores)
        image, of_scores, for_query = live(rows.image), live(of_scores), []
        if shared.slopes is None:
            shared.slopes = torch.zeros_like(shared.of_keys)
        for block, match in shared.matches(live(of_query), image, rows.slots):
            shared.for_score.append((of_scores[block, None] @ match).sum(0))
            slope = match.addcmul_(match, match, value=-1).mul_(of_scores[block, :, None])
            shared.slopes.index_add_(0, image[block], slope)
            for_query.append(slope.sum(1))
        return live.restore(torch.cat(for_query) * shared.score), of_scores.new_zeros(()), None, None


class RegionAttention(nn.Module):
    def __init__(self, width: int, attention_size: int) -> None:
        super().__init__()
        self.key = Linear(width, attention_size)
        self.query = Linear(width, attention_size, bias=False)
        self.score = Linear(attention_size, 1, bias=False)

    def look(self, regions: Tensor) -> Context:
        return 2 * self.key(regions), regions

    def forward(self, hidden: Tensor, context: Context, rows: Rows, linear: Products) -> tuple[Tensor, Tensor]:
        """The attended features [rows, width] and the weights [rows, regions]. `context` is from `look`."""
        token, shared = linear.once(self, lambda: self._share(*context))
        attended, weights = _Attend.apply(2 * linear(self.query, hidden), token, shared, rows)
        return attended, weights.to(attended.dtype)

    def _share(self, keys: Tensor, regions: Tensor) -> tuple[Tensor, _Shared]:
        score, dtype = 2 * self.score.weight, precise_dtype(keys)
        shared = _Shared(_exponential(-keys.detach()), regions.detach().to(dtype), score.detach().to(dtype))
        return _Gather.apply(keys, regions, score, shared), shared
