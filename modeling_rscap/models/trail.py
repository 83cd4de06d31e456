"""What a search computed, with its graph, so that the gradient of its captions needs no second forward pass."""

import torch
from torch import Tensor

from .prefix_tree import PrefixTree


class Trail:
    def __init__(self) -> None:
        self.outputs: list[Tensor] = []
        self.steps: list[tuple[Tensor, Tensor]] = []

    def add(self, outputs: Tensor, tokens: Tensor, rows: Tensor, is_open: Tensor) -> None:
        """One step's [rows, width] outputs, and each cell's caption so far, its row, and whether it counts."""
        earlier = sum(map(len, self.outputs))
        self.steps.append((tokens, torch.where(is_open.flatten(), earlier + rows, -1)))
        self.outputs.append(outputs)

    def node_outputs(self, sequences: Tensor, tree: PrefixTree) -> Tensor:
        """The output at each node of `tree`, which is that of the [images, captions, tokens] found: [nodes, width]."""
        images, found = len(sequences), []
        for length, (tokens, rows) in enumerate(self.steps[: len(tree.levels)], start=1):
            same = (sequences[:, :, None, :length] == tokens.view(images, 1, -1, length)).all(-1)
            found.append(torch.where(same, rows.view(images, 1, -1), -1).amax(-1))
        by_position = torch.stack(found, dim=2).flatten()[tree.positions]
        by_node = tree.words.scatter_reduce(0, tree.nodes, by_position, "amax", include_self=False)
        return torch.cat(self.outputs).index_select(0, by_node)
