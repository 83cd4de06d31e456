"""CSV, JSON and JSON Lines annotations as rows of named cells."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import InputError
from .cells import read_name
from .columns import Columns, caption_columns, choose_columns, first_named, image_column, plain
from .corpus import SPLIT_ALIASES
from .limits import MAX_ANNOTATION_BYTES, MAX_COLUMNS, MAX_ROWS, require_within
from .options import DatasetOptions

CSV_SUFFIXES = (".csv", ".tsv")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20

Row = tuple[str, dict[str, Any]]  # its place in the file, for messages, and its cells


@dataclass(frozen=True)
class ExportRecord:
    """What `rscap data export` noted about the corpus that it wrote."""

    name: str
    protocol: str
    split_seed: int
    bands: tuple[int, ...] | None


@dataclass
class Table:
    columns: Columns
    rows: Iterable[Row]
    export: ExportRecord | None = None


def read_table(path: Path, options: DatasetOptions) -> Table:
    require_within(path.stat().st_size, MAX_ANNOTATION_BYTES, "bytes", path.name)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{path.name}, line {line}: the encoding is not UTF-8. Save the file as UTF-8 ("CSV UTF-8" in Excel).'
        ) from None
    if not text or text.isspace():
        raise InputError(f"{path.name} is empty")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path.name}, line {line}: found a NUL character. Save the file as plain UTF-8 text.")
    if path.suffix.lower() != ".json":
        require_within(text.count("\n") - 1, MAX_ROWS, "rows", path.name)
    if path.suffix.lower() in CSV_SUFFIXES:
        return _read_csv(text, path.name, options)
    rows = _json_rows(text, path.name, options)
    header = list(dict.fromkeys(key for _, cells in rows for key in cells))
    return Table(choose_columns(header, options, path.name), rows)


def _read_csv(text: str, name: str, options: DatasetOptions) -> Table:
    """The header is the first row, under any separator, that best names an image column and a caption column."""

    def fit(candidate: tuple[str, int, list[str]]) -> tuple[int, int, int]:
        _, line, cells = candidate
        return bool(image_column(cells, options)) + bool(caption_columns(cells, options)), -line, len(cells)

    top = text[:100_000].split("\n")[:_TITLE_ROWS]
    separator, skipped, header = max(
        (
            (separator, number, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            for number, line in enumerate(top)
            for separator in _SEPARATORS
        ),
        key=fit,
    )
    header = [cell.strip() for cell in header]
    seen: Counter[str] = Counter()
    keys = []
    for cell in header:
        seen[plain(cell)] += 1
        keys.append(f"{cell} {seen[plain(cell)]}" if cell and seen[plain(cell)] > 1 else cell)
    return Table(choose_columns(keys, options, name), _csv_rows(text, name, separator, skipped + 1, header, keys))


def _csv_rows(text: str, name: str, separator: str, skipped: int, header: list[str], keys: list[str]) -> Iterator[Row]:
    # Spaces after a closing quote at the end of a line are harmless, and the strict reader would refuse them.
    lines = (line.rstrip(" \n") + "\n" for line in islice(io.StringIO(text), skipped, None))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    # A column with no name may be a row number at the left. Anywhere else it is where a caption spilled.
    first_named_column = next(index for index, key in enumerate(keys) if key)
    unnamed = [index for index, key in enumerate(keys) if not key and index > first_named_column]
    line, narrowest, widest = skipped + 1, MAX_COLUMNS, (0, "")
    advice = f"a caption that holds {separator!r} must be in double quotes"
    try:
        for row in reader:
            where, line = f"{name}, line {line}", skipped + reader.line_num + 1
            cells = [cell.strip() for cell in row]
            if not any(cells) or cells == header:
                continue
            if any(cells[len(keys) :]) or any(cells[index] for index in unnamed if index < len(cells)):
                raise InputError(f"{where} has more cells than the header has names: {advice}")
            narrowest, widest = min(narrowest, len(cells)), max(widest, (len(cells), where))
            yield where, dict(zip(keys, cells, strict=False))
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: {error}. Look for a double quote that is not closed; inside quotes, write one twice."
        ) from None
    # An unquoted separator pushes the rest of a caption into the next column, and an empty last cell past the header.
    if widest[0] > max(len(header), narrowest):
        raise InputError(f"{widest[1]} has more cells than the header and the other rows: {advice}")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    cells = dict(pairs)
    if len(cells) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {repeated!r:.60} is there twice; put its values in one list")
    return cells


def _json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line: one in a JSON file, many in JSON Lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys)
    skip_space = json.decoder.WHITESPACE.match  # type: ignore[attr-defined]
    line, start, end = 1, 0, 0
    while (following := skip_space(text, end).end()) < len(text):
        line, start = line + text.count("\n", start, following), following
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            found = text[error.pos : error.pos + 20]
            raise InputError(f"{name}, line {error.lineno}: not valid JSON at {found!r}: {error.msg}") from None
        except RecursionError:
            raise InputError(f"{name}, line {line}: the JSON is nested too deeply to be annotations") from None
        except ValueError as error:
            raise InputError(f"{name}, from line {line}: {error}") from None
        yield line, value


def _json_rows(text: str, name: str, options: DatasetOptions) -> list[Row]:
    values = list(islice(_json_values(text, name), MAX_ROWS + 1))
    if len(values) == 1:
        unit, records = "entry", list(enumerate(islice(_records(values[0][1], name, options), MAX_ROWS + 1), 1))
    else:
        unit, records = "line", values
    require_within(len(records), MAX_ROWS, "rows", name)
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(
                f'{name}, {unit} {number}: expected {{"file_name": ..., "captions": [...]}}, found {record!r:.60}'
            )
    if not records:
        raise InputError(f"{name} lists no images")
    return [(f"{name}, {unit} {number}", record) for number, record in records]


def _records(document: Any, name: str, options: DatasetOptions) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("images"), list):
        return _join_coco(document, name) if "annotations" in document else document["images"]
    if image_column(list(document), options) and caption_columns(list(document), options):
        return [document]
    if all("." in key for key in document):
        return [{"file_name": key, "captions": value} for key, value in document.items()]
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    if lists and all(isinstance(record, dict) for records in lists.values() for record in records):
        # Records under one key, or filed by class or by split.
        return [
            {"split": key, **record} if plain(key) in SPLIT_ALIASES else record
            for key, records in lists.items()
            for record in records
        ]
    return [document]


def _join_coco(document: dict[str, Any], name: str) -> list[Any]:
    images: dict[str, dict[str, Any]] = {}
    for number, image in enumerate(document["images"], 1):
        where = f"{name}, image {number}"
        image_id = read_name(image.get("id"), where) if isinstance(image, dict) else ""
        if not image_id or image_id in images:
            raise InputError(f'{where}: COCO annotations need an "id" for each image, and no two the same')
        images[image_id] = {**image, "captions": []}
    if not isinstance(document["annotations"], list):
        raise InputError(f'{name}: "annotations" must be a list')
    for number, annotation in enumerate(document["annotations"], 1):
        where = f"{name}, annotation {number}"
        if not isinstance(annotation, dict) or not first_named(annotation, ["caption"]):
            raise InputError(f'{where} has no "caption": is this a file of boxes or masks?')
        image_id = read_name(annotation.get("image_id"), where)
        if image_id not in images:
            raise InputError(f'{where}: no image has the id {image_id!r} that its "image_id" gives')
        images[image_id]["captions"].append(annotation)
    return list(images.values())
