"""Parquet annotations, with the images beside them or inside them as the Hub stores them."""

import hashlib
import json
import mmap
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import InputError
from ..imagery import IMAGE_SUFFIXES
from .cells import read_name
from .columns import IMAGE_NAMES, Columns, choose_columns, first_named
from .corpus import EmbeddedImage
from .limits import MAX_ANNOTATION_BYTES, MAX_COLUMNS, MAX_ROW_GROUP_BYTES, MAX_ROWS, require_within
from .options import PROTOCOLS, DatasetOptions
from .tables import ExportRecord, Row, Table

EXPORT_KEY = b"rscap"
EXPORT_FORMAT = 1
_unpacking = threading.Lock()


@dataclass(frozen=True, slots=True)
class ParquetImage:
    path: Path
    column: str
    row: int

    def source(self) -> bytes:
        status = self.path.stat()
        with _unpacking:
            data, offsets = _unpack(self.path, self.column, (status.st_ino, status.st_ctime_ns, status.st_size))
        if image := data[offsets[self.row] : offsets[self.row + 1]]:
            return image
        raise InputError(f"{self.path.name}, row {self.row + 1} holds no image")


@cache
def _unpack(path: Path, column: str, _version: tuple[int, ...]) -> tuple[mmap.mmap | bytes, list[int]]:
    """The images end to end in a temporary file. Parquet itself would decode a whole row group to give any one."""
    offsets = [0]
    with _opened(path) as file, tempfile.TemporaryFile() as store:
        for batch in file.iter_batches(batch_size=16, columns=[column]):
            for image in batch.column(0).to_pylist():
                data = image["bytes"] if isinstance(image, dict) else image
                offsets.append(offsets[-1] + store.write(data or b""))
        store.flush()
        return mmap.mmap(store.fileno(), 0, access=mmap.ACCESS_READ) if offsets[-1] else b"", offsets


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path.name} as Parquet: {error}") from error


def read_parquet(path: Path, options: DatasetOptions) -> Table:
    with _opened(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    require_within(metadata.num_rows, MAX_ROWS, "rows", path.name)
    require_within(metadata.num_columns, MAX_COLUMNS, "columns", path.name)
    if len(set(schema.names)) < len(schema.names):
        raise InputError(f"{path.name} has two columns of the same name: rename one")
    chunks = [
        metadata.row_group(group).column(column)
        for group in range(metadata.num_row_groups)
        for column in range(metadata.num_columns)
    ]
    largest = max((chunk.total_uncompressed_size for chunk in chunks), default=0)
    require_within(largest, MAX_ROW_GROUP_BYTES, "bytes", f"a row group of {path.name}", "Write smaller row groups.")

    pictures = [field.name for field in schema if _holds_images(field.type)]
    asked = options.image_column or first_named(pictures, IMAGE_NAMES) or next(iter(pictures), None)
    columns = choose_columns(schema.names, replace(options, image_column=asked), path.name)
    export = _export_record(schema, path)
    wanted = {*columns.captions, columns.split, columns.group, "given_split" if export else None}
    texts = [name for name in schema.names if name not in pictures]
    names = [column for name in IMAGE_NAMES if (column := first_named(texts, [name]))]
    if columns.image not in pictures:
        wanted.add(columns.image)
    else:
        wanted.update(names)
        if f"{columns.image}.path" in {chunk.path_in_schema for chunk in chunks}:
            wanted.add(f"{columns.image}.path")
    read = [chunk for chunk in chunks if {chunk.path_in_schema, chunk.path_in_schema.split(".")[0]} & wanted]
    # A value that compresses to nothing still takes a pointer once it is read.
    size = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in read)
    require_within(size, MAX_ANNOTATION_BYTES, "bytes", f"the text in {path.name}")

    rows = _read_rows(path, sorted(filter(None, wanted)))
    if columns.image in pictures:
        stored = [chunk.statistics for chunk in chunks if chunk.path_in_schema == f"{columns.image}.bytes"]
        only_paths = bool(stored) and all(counts and not counts.num_values for counts in stored)
        rows = _with_images(rows, path, columns, names, only_paths)
    return Table(columns, rows, export)


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return "bytes" in kind.names and _holds_images(kind.field("bytes").type)
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _read_rows(path: Path, columns: list[str]) -> Iterator[Row]:
    number = size = 0
    with _opened(path) as file:
        for batch in file.iter_batches(batch_size=64, columns=columns):
            size += batch.nbytes
            require_within(size, MAX_ANNOTATION_BYTES, "bytes", f"the text in {path.name}")
            for cells in batch.to_pylist():
                number += 1
                yield f"{path.name}, row {number}", cells


def _with_images(
    rows: Iterator[Row], path: Path, columns: Columns, names: list[str], only_paths: bool
) -> Iterator[Row]:
    for number, (where, cells) in enumerate(rows):
        stored_name = read_name((cells.get(columns.image) or {}).get("path"), where)
        if only_paths:
            yield where, {**cells, columns.image: stored_name}
            continue
        image = ParquetImage(path, columns.image, number)
        given = [name for name in (*(read_name(cells[column], where) for column in names), stored_name) if name]
        file_names = [name for name in given if name.lower().endswith(tuple(IMAGE_SUFFIXES))]
        name = next(iter(file_names or given), None) or hashlib.sha256(image.source()).hexdigest()[:16]
        yield where, {**cells, columns.image: EmbeddedImage(name, image)}


def _export_record(schema: pa.Schema, path: Path) -> ExportRecord | None:
    if EXPORT_KEY not in (schema.metadata or {}):
        return None
    try:
        stored: dict[str, Any] = json.loads(schema.metadata[EXPORT_KEY])
        if stored["format"] <= EXPORT_FORMAT and stored["protocol"] in PROTOCOLS:
            bands = tuple(map(int, stored["bands"])) if stored["bands"] else None
            return ExportRecord(str(stored["name"]), stored["protocol"], int(stored["split_seed"]), bands)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path.name}: the record of how it was exported is damaged. Export it again.") from error
    raise InputError(f"{path.name} was exported by a later release of rscap: upgrade to read it")
