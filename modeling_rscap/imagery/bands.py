"""Which of a file's bands are red, green and blue. Bands count from 1, as in GDAL."""

import re
from collections.abc import Sequence

from ..errors import InputError

Bands = tuple[int, ...]

COLOURS = ("red", "green", "blue")


def parse_bands(text: str) -> Bands:
    if not re.fullmatch(r"[1-9][0-9]*((,[1-9][0-9]*){2})?", re.sub(r"\s*,\s*", ",", text.strip())):
        raise InputError(
            f"--bands takes the numbers of the red, green and blue bands, counted from 1 (such as 3,2,1), "
            f"or one number for grey; got {text!r}."
        )
    return tuple(int(number) for number in text.split(","))


def choose_bands(name: str, tags: Sequence[str], asked: Bands | None, trained: Bands | None = None) -> Bands:
    """One band or three, given each band's colour tag, the user's order and the order a model was trained with."""
    count = len(tags)
    if asked:
        if len(asked) not in (1, 3) or not all(1 <= band <= count for band in asked):
            raise InputError(f"{name}: has {count} band(s), so --bands {_listed(asked)} does not fit it.")
        return tuple(asked)
    trained = tuple(trained) if trained and max(trained) <= count else None
    if all(colour in tags for colour in COLOURS):
        tagged = tuple(tags.index(colour) + 1 for colour in COLOURS)
        # GDAL tags any four 8-bit bands as RGBA, and a model may be trained on false colour: either could be right.
        if trained and trained != tagged and count > 3:
            raise InputError(
                f"{name}: its colour tags say bands {_listed(tagged)}, but the model was trained on bands "
                f"{_listed(trained)}. Say which with --bands."
            )
        return tagged
    if trained:
        return trained
    untagged = tuple(band for band, tag in enumerate(tags, 1) if tag != "alpha")
    if len(untagged) not in (1, 3):
        raise InputError(
            f"{name}: has {count} bands and no colour tags. Give the red, green and blue bands with --bands, "
            "such as --bands 3,2,1 for blue, green, red, near-infrared."
        )
    return untagged


def _listed(bands: Bands) -> str:
    return ",".join(map(str, bands))
