"""ROUGE-L (Lin 2004) as pycocoevalcap has it: the best precision and the best recall over the references."""

from collections.abc import Hashable, Sequence

from .ngrams import Tokens

BETA = 1.2
# pycocoevalcap reads an empty caption as one empty word, which matches another empty caption.
_EMPTY = ("",)


def rouge_l(candidate: Tokens, references: Sequence[Tokens]) -> float:
    candidate = candidate or _EMPTY
    positions: dict[Hashable, int] = {}
    for position, token in enumerate(candidate):
        positions[token] = positions.get(token, 0) | 1 << position
    precision = recall = 0.0
    for reference in references:
        reference = reference or _EMPTY
        common = _longest_common_subsequence(positions, len(candidate), reference)
        precision = max(precision, common / len(candidate))
        recall = max(recall, common / len(reference))
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision) if precision else 0.0


def _longest_common_subsequence(positions: dict[Hashable, int], length: int, other: Tokens) -> int:
    """A row of the usual table is kept as the bits of one integer: a zero wherever the row steps up."""
    row = ones = (1 << length) - 1
    for token in other:
        if token in positions:
            hits = row & positions[token]
            row = (row + hits) | (row - hits)
    return length - (row & ones).bit_count()
