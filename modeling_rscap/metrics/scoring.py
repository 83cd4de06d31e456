"""Raw captions to scores."""

from collections.abc import Sequence

import numpy as np

from .bleu import bleu, bleu_statistics
from .cider import CiderD
from .rouge import rouge_l
from .tokenizer import tokenize


def score(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    tokens = [tokenize(text) for text in candidates]
    reference_tokens = [[tokenize(text) for text in texts] for texts in references]
    cider = CiderD(reference_tokens)
    totals = bleu_statistics(tokens, cider.index).sum(axis=0)
    return {
        **{f"bleu_{order}": float(bleu(totals, order)) for order in range(1, 5)},
        "rouge_l": float(np.mean(list(map(rouge_l, tokens, reference_tokens)))),
        "cider_d": float(cider.score(tokens, range(len(tokens))).mean()),
    }
