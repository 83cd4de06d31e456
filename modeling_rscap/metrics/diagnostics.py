"""Signs of a broken model that a good score can hide."""

from collections.abc import Sequence

# Only words that cannot close a description. "Around", "beside" and "through" can: "with trees around".
FUNCTION_WORDS = frozenset(
    "a an the its their some several many and or but while which that as at between for from in into of on to with "  # noqa: SIM905
    "is are was were has have".split()
)


def ends_in_function_word(words: Sequence[str]) -> bool:
    return len(words) > 0 and words[-1] in FUNCTION_WORDS
