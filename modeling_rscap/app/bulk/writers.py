"""The output formats. Each writes rows as they come."""

import csv
import json
from pathlib import Path
from typing import Any, TextIO

from .tiles import Outcome, Tile

COLUMNS = ("image", "caption", "score", "x", "y", "width", "height", "longitude", "latitude")
# A spreadsheet runs a cell that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: str) -> str:
    """With line breaks, terminal codes and a file name's undecodable bytes spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def fields(tile: Tile, outcome: Outcome) -> dict[str, Any]:
    values = (str(tile.path), outcome.caption, outcome.score, *tile.window, *(outcome.centre or ()))
    return dict(zip(COLUMNS, values, strict=False))


class TextWriter:
    """The image, with a tile's rectangle as `[WxH+X+Y]`, then a tab and the caption."""

    def __init__(self, file: TextIO) -> None:
        self.file = file

    def write(self, tile: Tile, outcome: Outcome) -> None:
        x, y, width, height = tile.window
        part = "" if tile.is_whole else f"[{width}x{height}+{x}+{y}]"
        self.file.write(f"{printable(str(tile.path))}{part}\t{outcome.caption}\n")

    def finish(self) -> None:
        self.file.flush()


class JsonLinesWriter(TextWriter):
    def write(self, tile: Tile, outcome: Outcome) -> None:
        self.file.write(json.dumps(fields(tile, outcome), ensure_ascii=False) + "\n")


class CsvWriter(TextWriter):
    def __init__(self, file: TextIO) -> None:
        super().__init__(file)
        # Quoted, or a spreadsheet that splits on semicolons would find a formula after one.
        self.table = csv.DictWriter(file, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
        csv.writer(file).writerow(COLUMNS)

    def write(self, tile: Tile, outcome: Outcome) -> None:
        self.table.writerow({name: _inert(value) for name, value in fields(tile, outcome).items()})


class GeoJsonWriter(TextWriter):
    def __init__(self, file: TextIO) -> None:
        super().__init__(file)
        self.separator = ""
        file.write('{"type": "FeatureCollection", "features": [')

    def write(self, tile: Tile, outcome: Outcome) -> None:
        feature = {"type": "Feature", "geometry": outcome.footprint, "properties": fields(tile, outcome)}
        self.file.write(f"{self.separator}\n{json.dumps(feature, ensure_ascii=False)}")
        self.separator = ","

    def finish(self) -> None:
        self.file.write("\n]}\n")
        super().finish()


WRITERS = {"text": TextWriter, "jsonl": JsonLinesWriter, "csv": CsvWriter, "geojson": GeoJsonWriter}
SUFFIXES = {".txt": "text", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".geojson": "geojson"}


def open_output(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _inert(value: Any) -> Any:
    if isinstance(value, str) and (value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value
