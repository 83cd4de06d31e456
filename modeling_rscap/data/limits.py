"""The largest annotations that are read. docs/datasets.md states the same figures."""

from ..errors import InputError

MAX_ANNOTATION_BYTES = 200_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
MAX_CAPTION_CHARACTERS = 5_000
MAX_NAME_CHARACTERS = 1_000
MAX_ROW_GROUP_BYTES = 2_000_000_000


def require_within(amount: int, limit: int, unit: str, where: str, advice: str = "Use a part of the dataset.") -> None:
    if amount > limit:
        raise InputError(f"{where} is over the limit of {limit:,} {unit}. {advice}")
