"""Consensus decoding: of an image's candidate captions, prefer the one that agrees most with the rest.

The likeliest caption is often the shortest and vaguest. The one nearest to all the likely ones says what they share.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from .configuration import EOS
from .search import Found

LONGEST_NGRAM = 4


def agreement(sequences: Tensor) -> Tensor:
    """The cosine of two captions' n-gram counts, averaged over n: [images, captions, tokens] -> [images, captions]^2"""
    images, captions, _ = sequences.shape
    words = functional.pad(sequences, (0, LONGEST_NGRAM))
    span = sequences.shape[2]
    ngrams, is_whole = torch.zeros_like(sequences), torch.ones_like(sequences, dtype=torch.bool)
    total = torch.zeros(images, captions, captions, device=sequences.device)
    for offset in range(LONGEST_NGRAM):
        word = words[:, :, offset : offset + span]
        ngrams, is_whole = _renumber(ngrams << 32 | word), is_whole & (word > EOS)
        counts = total.new_zeros(images, captions, captions * span).scatter_add_(2, ngrams, is_whole.float())
        unit = functional.normalize(counts, dim=2)
        total += unit @ unit.mT
    return total / LONGEST_NGRAM


def _renumber(keys: Tensor) -> Tensor:
    """Equal keys of one image get equal numbers, all below the image's count of keys."""
    flat = keys.flatten(1)
    return torch.searchsorted(flat.sort().values, flat).view_as(keys)


def by_consensus(found: Found, temperature: float, count: int, length_spread: float | None = None) -> Found:
    """The `count` captions with the highest agreement with all, each of which counts by its tempered probability.

    With a `length_spread`, agreement falls off with the difference in length, as a Gaussian of that many words.
    """
    votes = (found.log_probabilities / temperature).softmax(-1)[:, None]
    if length_spread:
        lengths = (found.sequences > EOS).sum(-1, keepdim=True)
        votes = votes * (-(((lengths - lengths.mT) / length_spread) ** 2) / 2).exp()
    support = (agreement(found.sequences) * votes).sum(-1)
    support = support.masked_fill(found.log_probabilities == -math.inf, -1)  # the search found fewer captions
    kept = support.argsort(dim=1, descending=True, stable=True)[:, :count]
    return Found(found.sequences.take_along_dim(kept[:, :, None], dim=1), found.log_probabilities.gather(1, kept))
