"""Which columns hold the image, its captions, its split and its group."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..errors import InputError
from .limits import MAX_COLUMNS, require_within
from .options import DatasetOptions

logger = logging.getLogger(__name__)

# Best first. Letter case, spaces and punctuation do not count, and a caption column may end in a number.
IMAGE_NAMES = (
    *("file_name", "image_file_name", "image_path", "img_path", "file_path", "path", "image", "img", "file"),
    *("image_file", "image_name", "tile", "image_id", "tile_id", "name", "id"),
)
CAPTION_NAMES = ("caption", "sentence", "raw", "text", "description")
SPLIT_NAMES = ("split", "subset", "set", "partition")
GROUP_NAMES = ("group", "group_id", "scene_id")


@dataclass(frozen=True)
class Columns:
    image: str
    captions: tuple[str, ...]
    split: str | None
    group: str | None


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def first_named(header: Iterable[str], names: Sequence[str]) -> str | None:
    found = {plain(column): column for column in reversed(list(header))}
    return next((found[plain(name)] for name in names if plain(name) in found), None)


def image_column(header: Sequence[str], options: DatasetOptions) -> str | None:
    return first_named(header, [options.image_column] if options.image_column else IMAGE_NAMES)


def caption_columns(header: Sequence[str], options: DatasetOptions) -> tuple[str, ...]:
    def numbered(name: str) -> tuple[str, ...]:
        return tuple(column for column in header if re.fullmatch(rf"{plain(name)}s?\d*", plain(column)))

    if options.caption_column:
        chosen = [
            tuple(column for column in header if plain(column) == plain(name)) or numbered(name)
            for name in options.caption_column.split(",")
        ]
        return tuple(column for columns in chosen for column in columns) if all(chosen) else ()
    return next(filter(None, map(numbered, CAPTION_NAMES)), ())


def choose_columns(header: Sequence[str], options: DatasetOptions, where: str) -> Columns:
    def missing(role: str, asked: str | None, usual: str) -> InputError:
        present = ", ".join(repr(column[:40]) for column in header[:20])
        if asked:
            return InputError(f"{where} has no column {asked!r} (--{role}_column). Its columns are: {present}.")
        return InputError(
            f"{where} has no {role} column. Its columns are: {present}. "
            f"Name one {usual!r} in a header, or choose one with --{role}_column."
        )

    def optional(role: str, asked: str | None, names: Sequence[str]) -> str | None:
        column = first_named(header, [asked] if asked else names)
        if column is None and asked and asked.casefold() != "none":
            raise missing(role, asked, names[0])
        return column

    require_within(len(header), MAX_COLUMNS, "columns", where)
    image, captions = image_column(header, options), caption_columns(header, options)
    if image is None:
        raise missing("image", options.image_column, "file_name")
    if not captions:
        raise missing("caption", options.caption_column, "caption")
    split = optional("split", options.split_column, SPLIT_NAMES)
    group = optional("group", options.group_column, GROUP_NAMES)
    if group and not options.group_column:
        logger.info("%s: images with the same %r stay in one split (--group_column)", where, group)
    others = [column for column in header if plain(column).startswith(CAPTION_NAMES) and column not in captions]
    if others and not options.caption_column:
        logger.info("%s: reading captions from %s, not %s (--caption_column)", where, list(captions), others)
    return Columns(image, captions, split, group)
