"""Reads a dataset's annotations into a `Corpus`. No image is decoded."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..errors import InputError
from .cells import read_captions, read_name
from .corpus import SPLITS, Corpus, EmbeddedImage, ImageLocation, Sample
from .folder import DatasetFolder, ImageFile, NoImage
from .limits import MAX_ROWS, require_within
from .options import DatasetOptions
from .sources import Source, locate
from .splits import annotation_hash, default_protocol, merge_samples, official_split, parse_split_names, random_split
from .tables import ExportRecord, Table, read_table
lazy from .parquet import read_parquet

logger = logging.getLogger(__name__)


def load_corpus(options: DatasetOptions) -> Corpus:
    aliases = parse_split_names(options.split_names)
    source = locate(options, aliases)
    try:
        rows, export, exported_splits = _read_files(source, options, aliases)
    except MemoryError:
        raise InputError(f"the annotations of {source.name} do not fit in memory. Use a part of them.") from None
    samples = merge_samples(_name_embedded(_name_files(_split_by_folder(rows, options, aliases))))
    if source.published_images not in (None, len(samples)):
        logger.warning(
            "%s lists %d images; the published set has %d", source.name, len(samples), source.published_images
        )

    protocol = options.protocol or (export.protocol if export else default_protocol(samples))
    seed = export.split_seed if export and not options.protocol and not options.split_seed else options.split_seed
    if protocol == "official":
        if options.split_seed:
            logger.warning("--split_seed changes nothing in the dataset's own split; add --protocol random")
        splits = official_split(samples)
    elif export and seed == export.split_seed and all(exported_splits.get(sample.id) for sample in samples):
        # As the files have it, so that one of them read alone is still that split.
        splits = {name: [sample for sample in samples if exported_splits[sample.id] == name] for name in SPLITS}
    else:
        splits = random_split(samples, seed)
    return Corpus(
        name=export.name if export else source.name,
        splits={name: members for name, members in splits.items() if members},
        protocol=protocol,
        split_seed=seed,
        annotation_hash=annotation_hash(sample for members in splits.values() for sample in members),
        root=source.folder.root,
        bands=options.bands or (export.bands if export else None),
        columns=options.columns(),
    )


def _read_files(
    source: Source, options: DatasetOptions, aliases: dict[str, str]
) -> tuple[list[Sample], ExportRecord | None, dict[str, str | None]]:
    """Every row; the record if all files are of one export; and the split of each id in an exported random split."""
    rows: list[Sample] = []
    exports = set()
    exported_splits: dict[str, str | None] = {}
    for path, split in source.files.items():
        table = read_parquet(path, options) if path.suffix.lower() == ".parquet" else read_table(path, options)
        exports.add(table.export)
        if table.export and table.export.protocol == "random":
            table.columns = replace(table.columns, split="given_split")
            samples = list(_read_samples(table, path, None, source.folder, aliases))
            exported_splits |= {sample.id: split for sample in samples}
        else:
            samples = list(_read_samples(table, path, split, source.folder, aliases))
        rows += samples
        require_within(len(rows), MAX_ROWS, "rows", source.name)
    if not rows:
        raise InputError(f"{', '.join(path.name for path in source.files)}: no images are listed below the header")
    return rows, exports.pop() if len(exports) == 1 else None, exported_splits


def _read_samples(
    table: Table, path: Path, file_split: str | None, folder: DatasetFolder, aliases: dict[str, str]
) -> Iterator[Sample]:
    columns = table.columns
    base = "/".join(path.parent.relative_to(folder.root).parts) if path.is_relative_to(folder.root) else ""
    find = cache(folder.find)  # many tables name an image once for each caption
    location: ImageLocation
    for where, cells in table.rows:
        captions = [text for column in columns.captions for text in read_captions(cells.get(column), where)]
        split = read_name(cells.get(columns.split), where).casefold() if columns.split else ""
        given_split = aliases.get(split, split) or file_split
        image = cells.get(columns.image)
        if isinstance(image, EmbeddedImage):
            image_id, location = image.name, image.location
        elif name := read_name(image, where):
            image_id, location = find(name, base, given_split)
        elif any(captions):
            raise InputError(f"{where} has a caption but no {columns.image!r}: name the image on every row")
        else:
            continue
        group = read_name(cells.get(columns.group), where).casefold() if columns.group else ""
        # With a column for each caption, an image that has fewer than others is no mistake.
        blanks = captions.count("") if len(columns.captions) == 1 else 0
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


def _name_files(rows: list[Sample]) -> list[Sample]:
    """Name images by their paths where short names would confuse two files, or give one file two names."""
    pairs = {(row.id, row.location.relative) for row in rows if isinstance(row.location, ImageFile)}
    if len(pairs) == len({name for name, _ in pairs}) == len({path for _, path in pairs}):
        return rows
    return [replace(row, id=row.location.relative) if isinstance(row.location, ImageFile) else row for row in rows]


def _name_embedded(rows: list[Sample]) -> list[Sample]:
    """Embedded images of one name are one image only if their bytes agree. Otherwise a digest tells them apart."""
    embedded = [row for row in rows if not isinstance(row.location, ImageFile | NoImage)]
    uses = Counter(row.id for row in embedded)
    digests: dict[str, dict[ImageLocation, str]] = {}
    for row in embedded:
        if uses[row.id] > 1 and isinstance(data := row.source(), bytes):
            digests.setdefault(row.id, {})[row.location] = hashlib.sha256(data).hexdigest()[:16]
    marks = {place: mark for alike in digests.values() if len(set(alike.values())) > 1 for place, mark in alike.items()}
    return [replace(row, id=f"{row.id}#{marks[row.location]}") if row.location in marks else row for row in rows]
