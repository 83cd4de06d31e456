"""Additive attention over an image's regions (PMM, Eq 8 to 10), for many captions per image."""

from torch import Tensor, nn

from .decoder import Rows
from .linear import Linear
from .products import Products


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
        query = linear(self.query, hidden)
        match = keys.index_select(0, rows.image).add_(query[:, None], alpha=2).sigmoid_()  # [rows, regions, size]
        weights = (match @ (2 * self.score.weight[0])).softmax(-1)
        # The weights go to their image's regions, which is far less to move than the regions to each row.
        grid = weights.new_zeros(len(regions) * rows.slots, weights.shape[1]).index_copy_(0, rows.cell, weights)
        attended = grid.view(len(regions), rows.slots, -1) @ regions  # [images, slots, width]
        return attended.flatten(0, 1).index_select(0, rows.cell), weights
