"""Teacher forcing over the prefix tree of each image's captions.

A recurrent decoder's state depends only on the image and the words so far. So each distinct prefix is one node,
computed once however many captions share it, and padding is never computed.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .configuration import BOS, PAD
from .decoder import Context, Decoder, Rows
from .products import Products

IGNORED = -100


@dataclass(frozen=True)
class PrefixTree:
    """Nodes are numbered level by level, and image by image within a level. Positions are the unpadded labels."""

    levels: list[tuple[Tensor, Rows]]  # each node's parent in the level before, and whose node it is
    words: Tensor  # [nodes], the last word of each prefix
    nodes: Tensor  # [positions], the node that predicts each label
    targets: Tensor  # [positions], the labels
    positions: Tensor  # [positions], where each stands in the flattened labels
    shape: torch.Size  # of the labels

    @classmethod
    def from_labels(cls, labels: Tensor, vocab_size: int) -> "PrefixTree":
        """`labels` is [images, tokens] or [images, captions, tokens], padded at the end with -100."""
        tokens = labels.cpu().numpy().astype(np.int64).reshape(-1, labels.shape[-1])
        real = tokens != IGNORED
        _check_labels(tokens, real, vocab_size)
        images = len(labels)
        caption_image = np.arange(len(tokens)) // (len(tokens) // images)
        node_at = np.zeros_like(tokens)
        previous_node, previous_word = caption_image.copy(), np.full(len(tokens), BOS)
        columns, slots, node_count = [], [], 0
        for time in range(real.sum(1).max()):
            running = real[:, time]
            prefixes = previous_node[running] * vocab_size + previous_word[running]
            distinct, first, node = np.unique(prefixes, return_index=True, return_inverse=True)
            image = caption_image[running][first]
            slot = np.arange(len(image)) - np.searchsorted(image, image)
            slots.append(int(slot.max()) + 1)
            columns.append(np.stack([*np.divmod(distinct, vocab_size), image, image * slots[-1] + slot]))
            node_at[running, time] = node_count + node
            node_count += len(distinct)
            previous_node[running], previous_word = node, tokens[:, time]

        table = torch.from_numpy(np.concatenate(columns, axis=1)).to(labels.device)
        levels = [
            (parent, Rows(image, cell, level_slots))
            for (parent, _, image, cell), level_slots in zip(
                table.split([level.shape[1] for level in columns], dim=1), slots, strict=True
            )
        ]
        by_position = torch.from_numpy(np.stack([node_at[real], tokens[real], np.flatnonzero(real)]))
        nodes, targets, positions = by_position.to(labels.device)
        return cls(levels, table[1], nodes, targets, positions, labels.shape)

    def run(self, decoder: Decoder, context: Context) -> tuple[Tensor, Tensor | None]:
        """Each node's logits [nodes, vocabulary], and its attention [nodes, regions] if the decoder has any."""
        state, linear = decoder.start(context), Products()
        word_gates = decoder.read(self.words, linear).split([len(parent) for parent, _ in self.levels])
        outputs, attentions = [], []
        for (parent, rows), gates in zip(self.levels, word_gates, strict=True):
            state, attention = decoder.advance(state, parent, gates, context, rows, linear)
            outputs.append(state[0])
            if attention is not None:
                attentions.append(attention)
        return decoder.predict(torch.cat(outputs)), torch.cat(attentions) if attentions else None

    def log_probabilities(self, node_logits: Tensor) -> Tensor:
        """The log-probability of each label: [positions]."""
        return node_logits.log_softmax(-1, dtype=precise_dtype(node_logits))[self.nodes, self.targets]

    def padded(self, values: Tensor) -> Tensor:
        """[positions, ...] -> the shape of the labels, with zeros for padding."""
        blank = values.new_zeros(self.shape.numel(), *values.shape[1:])
        return blank.index_copy_(0, self.positions, values).unflatten(0, self.shape)


def precise_dtype(values: Tensor) -> torch.dtype:
    """Half precision is too coarse for sums of log-probabilities."""
    return torch.promote_types(values.dtype, torch.float32)


def _check_labels(tokens: np.ndarray, real: np.ndarray, vocab_size: int) -> None:
    if not real.any():
        raise ValueError("The labels hold nothing but padding (-100).")
    if (real[:, 1:] & ~real[:, :-1]).any():
        raise ValueError("The labels have padding (-100) before a word. Pad captions at the end only.")
    if np.isin(tokens, (PAD, BOS)).any():
        raise ValueError("The labels hold the padding or start token. Leave out the start token and pad with -100.")
    if ((tokens[real] < 0) | (tokens[real] >= vocab_size)).any():
        raise ValueError(f"The labels hold ids outside the model's vocabulary of {vocab_size}.")
