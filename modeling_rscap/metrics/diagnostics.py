"""Signs of a broken model that a good score can hide."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from .tokenizer import tokenize

# Only words that cannot close a description. "Around", "beside" and "through" can: "with trees around".
FUNCTION_WORDS = frozenset(
    "a an the its their some several many and or but while which that as at between for from in into of on to with "  # noqa: SIM905
    "is are was were has have".split()
)


def ends_in_function_word(words: Sequence[str]) -> bool:
    # The tokeniser leaves "a." whole, as an initial.
    return len(words) > 0 and words[-1].removesuffix(".") in FUNCTION_WORDS


class KnownCaptions:
    """The captions of a training split, compared as tokens so that case and punctuation hide no copy."""

    def __init__(self, captions: Iterable[str]) -> None:
        self._captions = {tuple(tokenize(text)) for text in set(captions)}

    def share_of(self, captions: Sequence[str]) -> float:
        return fmean(tuple(tokenize(text)) in self._captions for text in captions)


def diagnose(captions: Sequence[str], training: KnownCaptions | None = None) -> dict[str, float | None]:
    """Shares of `captions`, from 0 to 1. That of copies is None without a training split."""
    tokens = [tuple(tokenize(text)) for text in captions]
    return {
        "distinct": len(set(tokens)) / len(tokens),
        "copied_from_training": training.share_of(captions) if training else None,
        "ends_in_function_word": fmean(map(ends_in_function_word, tokens)),
        "empty": fmean(not words for words in tokens),
    }
