"""BLEU-1 to 4 (Papineni et al. 2002) with pycocoevalcap's smoothing and its closest reference length."""

from collections.abc import Sequence

import numpy as np

from .ngrams import MAX_ORDER, Floats, ReferenceIndex, Tokens, lengths_of

_TINY, _SMALL = 1e-15, 1e-9


def bleu_statistics(candidates: Sequence[Tokens], index: ReferenceIndex) -> Floats:
    """`[images, 10]`: matched n-grams of each order, n-grams of each order, length, closest reference length."""
    images = len(candidates)
    lengths = lengths_of(candidates)
    matched = []
    for match in index.match(candidates, np.arange(images)):
        most = np.zeros_like(match.candidates.count)
        np.maximum.at(most, match.candidate_row, match.references.count[match.reference_row])
        matched.append(np.bincount(match.candidates.caption, np.minimum(match.candidates.count, most), images))
    proposed = [np.maximum(lengths - order, 0) for order in range(MAX_ORDER)]
    closest_first = np.lexsort((index.lengths, np.abs(index.lengths - lengths[index.image]), index.image))
    closest = index.lengths[closest_first[np.cumsum(index.captions_per_image) - index.captions_per_image]]
    return np.column_stack([*matched, *proposed, lengths, closest]).astype(np.float64)


def bleu(totals: Floats, order: int) -> Floats:
    """BLEU-`order` from sums of rows of `bleu_statistics`."""
    precisions = (totals[..., :order] + _TINY) / (totals[..., MAX_ORDER : MAX_ORDER + order] + _SMALL)
    length_ratio = (totals[..., -2] + _TINY) / (totals[..., -1] + _SMALL)
    return precisions.prod(axis=-1) ** (1 / order) * np.exp(np.minimum(1 - 1 / length_ratio, 0))
