"""Caption metrics on pycocoevalcap's scale, in Python and NumPy."""

from .cider import CiderD, DocumentFrequencies
from .diagnostics import ends_in_function_word
from .scoring import score
from .tokenizer import tokenize

__all__ = ["CiderD", "DocumentFrequencies", "ends_in_function_word", "score", "tokenize"]
