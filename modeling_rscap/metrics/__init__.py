"""Caption metrics on pycocoevalcap's scale, in Python and NumPy."""

from pathlib import Path

from .cider import CiderD, DocumentFrequencies
from .diagnostics import KnownCaptions, diagnose, ends_in_function_word
from .measurement import RESAMPLES, Measurement, compare
from .scoring import METRICS, NATIVE_METRICS, fit_document_frequencies, measure, score
from .tokenizer import tokenize

EVALUATE_MODULE = str(Path(__file__).parent / "caption_metrics")
"""What to pass to `evaluate.load`."""

__all__ = [
    "EVALUATE_MODULE",
    "METRICS",
    "NATIVE_METRICS",
    "RESAMPLES",
    "CiderD",
    "DocumentFrequencies",
    "KnownCaptions",
    "Measurement",
    "compare",
    "diagnose",
    "ends_in_function_word",
    "fit_document_frequencies",
    "measure",
    "score",
    "tokenize",
]
