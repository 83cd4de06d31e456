"""Raw captions to scores."""

import logging
from collections.abc import Collection, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..errors import InputError
from . import java
from .bleu import bleu, bleu_statistics
from .cider import CiderD, DocumentFrequencies
from .measurement import Measurement, Statistic
from .ngrams import MAX_ORDER, ReferenceIndex
from .rouge import rouge_l
from .tokenizer import tokenize

logger = logging.getLogger(__name__)

NATIVE_METRICS = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "cider_d")
METRICS = (*NATIVE_METRICS, "meteor", "spice")

References = Sequence[Sequence[str]]


def score(candidates: Sequence[str], references: References, **options: Any) -> dict[str, float]:
    """Corpus scores on pycocoevalcap's scale, for one caption and a list of references per image.

    The options are those of `measure`.
    """
    return measure(candidates, references, **options).scores()


def measure(
    candidates: Sequence[str],
    references: References,
    *,
    metrics: Collection[str] = NATIVE_METRICS,
    document_frequencies: DocumentFrequencies | References | None = None,
    spice_jars: Sequence[str | Path] = (),
    java_timeout: float | None = None,
) -> Measurement:
    """As `score`, but keeps what per-image scores, intervals and comparisons need.

    `document_frequencies`, for CIDEr-D, is another corpus's references or `fit_document_frequencies` of them. If Java
    fails, METEOR and SPICE are left out with a warning, and the rest is returned.
    """
    if isinstance(candidates, str) or len(candidates) != len(references) or len(candidates) == 0:
        raise InputError("give a list of captions, and for each of them a list of references")
    if unknown := sorted(set(metrics) - set(METRICS)):
        raise InputError(f"unknown metrics {unknown}; give a list from {', '.join(METRICS)}")
    candidate_tokens, reference_tokens = _tokenize_references([candidates])[0], _tokenize_references(references)
    statistics = _ngram_statistics(candidate_tokens, reference_tokens, metrics, document_frequencies)
    if "rouge_l" in metrics:
        statistics["rouge_l"] = Statistic.mean_of(list(map(rouge_l, candidate_tokens, reference_tokens, strict=True)))
    unavailable = {}
    timeout = java_timeout or 120 + len(candidates)
    for name, adapter in (("meteor", java.meteor), ("spice", partial(java.spice, jars=spice_jars))):
        if name in metrics:
            texts = [[" ".join(tokens) for tokens in captions] for captions in (candidate_tokens, *reference_tokens)]
            try:
                statistics[name] = adapter(texts[0], texts[1:], timeout)
            except java.UnavailableError as error:
                unavailable[name] = str(error)
                logger.warning("%s was not computed: %s", name.upper(), error)
    wanted = {name: statistics[name] for name in METRICS if name in metrics and name in statistics}
    return Measurement(len(candidates), wanted, unavailable)


def fit_document_frequencies(references: References) -> DocumentFrequencies:
    """CIDEr-D's document frequencies from raw references, to use in many calls."""
    return DocumentFrequencies([_words(captions) for captions in _tokenize_references(references)])


def _ngram_statistics(
    candidate_tokens: list[list[str]],
    reference_tokens: list[list[list[str]]],
    metrics: Collection[str],
    frequencies: DocumentFrequencies | References | None,
) -> dict[str, Statistic]:
    candidates, references = _words(candidate_tokens), [_words(captions) for captions in reference_tokens]
    statistics = {}
    if "cider_d" in metrics:
        if not (frequencies is None or isinstance(frequencies, DocumentFrequencies)):
            frequencies = fit_document_frequencies(frequencies)
        cider = CiderD(references, frequencies)
        statistics["cider_d"] = Statistic.mean_of(cider.score(candidates, range(len(candidates))))
        index = cider.index
    else:
        index = ReferenceIndex(references)
    rows = bleu_statistics(candidates, index)
    for order in range(1, MAX_ORDER + 1):
        statistics[f"bleu_{order}"] = Statistic(rows, partial(bleu, order=order))
    return statistics


def _tokenize_references(references: References) -> list[list[list[str]]]:
    tokenize_once = cache(tokenize)
    tokens = []
    for texts in references:
        texts = [texts] if isinstance(texts, str) else texts
        for text in texts:
            if not isinstance(text, str):
                raise InputError(f"a caption must be a string, not {text!r:.80}")
        tokens.append([tokenize_once(text) for text in texts])
    return tokens


def _words(captions: list[list[str]]) -> list[list[str]]:
    """pycocoevalcap's BLEU and CIDEr-D part a token at a no-break space, though its ROUGE-L does not."""
    return [text.split() if "\xa0" in (text := " ".join(tokens)) else tokens for tokens in captions]
