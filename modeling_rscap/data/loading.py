"""Reads a dataset's annotations into a `Corpus`. No image is decoded."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from .cells import read_captions, read_name
from .columns import choose_columns
from .corpus import Corpus, Sample
from .folder import DatasetFolder, ImageFile
from .limits import MAX_COLUMNS, MAX_ROWS, require_within
from .options import DatasetOptions
from .sources import locate
from .splits import annotation_hash, default_protocol, merge_samples, official_split, parse_split_names, random_split
from .tables import Table, read_table

logger = logging.getLogger(__name__)


def load_corpus(options: DatasetOptions) -> Corpus:
    aliases = parse_split_names(options.split_names)
    source = locate(options, aliases)
    rows: list[Sample] = []
    try:
        for path, split in source.files.items():
            rows += _read_samples(read_table(path, options), path, split, source.folder, options, aliases)
            require_within(len(rows), MAX_ROWS, "rows", source.name)
    except MemoryError:
        raise InputError(f"the annotations of {source.name} do not fit in memory. Use a part of them.") from None
    if not rows:
        raise InputError(f"{', '.join(path.name for path in source.files)}: no images are listed below the header")
    samples = merge_samples(_with_distinct_ids(_split_by_folder(rows, options, aliases)))
    protocol = options.protocol or default_protocol(samples)
    if protocol == "official" and options.split_seed:
        logger.warning("--split_seed changes nothing in the dataset's own split; add --protocol random")
    splits = official_split(samples) if protocol == "official" else random_split(samples, options.split_seed)
    return Corpus(
        name=source.name,
        splits={name: members for name, members in splits.items() if members},
        protocol=protocol,
        split_seed=options.split_seed,
        annotation_hash=annotation_hash(samples),
        root=source.folder.root,
        bands=options.bands,
    )


def _read_samples(
    table: Table,
    path: Path,
    file_split: str | None,
    folder: DatasetFolder,
    options: DatasetOptions,
    aliases: dict[str, str],
) -> Iterator[Sample]:
    require_within(len(table.header), MAX_COLUMNS, "columns", path.name)
    columns = choose_columns(table.header, options, path.name)
    base = "/".join(path.parent.relative_to(folder.root).parts) if path.is_relative_to(folder.root) else ""
    for where, cells in table.rows:
        captions = [text for column in columns.captions for text in read_captions(cells.get(column), where)]
        name = read_name(cells.get(columns.image), where)
        if not name:
            if not any(captions):
                continue
            raise InputError(f"{where} has a caption but no {columns.image!r}: name the image on every row")
        image_id, location = folder.find(name, base)
        split = read_name(cells.get(columns.split), where).casefold() if columns.split else ""
        group = read_name(cells.get(columns.group), where).casefold() if columns.group else ""
        # With a column for each caption, an image that has fewer than others is no mistake.
        blanks = captions.count("") if len(columns.captions) == 1 else 0
        given_split = aliases.get(split, split) or file_split
        yield Sample(image_id, tuple(filter(None, captions)), location, given_split, group or None, blanks)


def _split_by_folder(rows: list[Sample], options: DatasetOptions, aliases: dict[str, str]) -> list[Sample]:
    """Images that all lie in folders such as `train` and `test` are split already."""
    if options.split_column or any(row.given_split for row in rows):
        return rows
    splits = []
    for row in rows:
        path = row.location.relative if isinstance(row.location, ImageFile) else row.id
        splits.append(next((aliases[part] for part in path.casefold().split("/")[:-1] if part in aliases), None))
    found = [split for row, split in zip(rows, splits, strict=True) if isinstance(row.location, ImageFile)]
    if None in found or len(set(found)) < 2:
        return rows
    return [replace(row, given_split=split or "train") for row, split in zip(rows, splits, strict=True)]


def _with_distinct_ids(rows: list[Sample]) -> list[Sample]:
    """Name images by their paths where short names would confuse two files, or give one file two names."""
    pairs = {(row.id, row.location.relative) for row in rows if isinstance(row.location, ImageFile)}
    if len(pairs) == len({name for name, _ in pairs}) == len({path for _, path in pairs}):
        return rows
    return [replace(row, id=row.location.relative) if isinstance(row.location, ImageFile) else row for row in rows]
