"""Reads anyone's predictions, and pairs each with one image of a split."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...data import Corpus, DatasetOptions, Sample
from ...data.cells import read_captions, read_name
from ...data.columns import first_named, plain
from ...data.folder import ImageFile
from ...data.sources import locate
from ...data.splits import parse_split_names
from ...data.tables import read_table
from ...errors import InputError
from ...imagery import IMAGE_SUFFIXES

# Beside one of these, "caption" holds the reference.
PREDICTION_COLUMNS = ("prediction", "predicted_caption", "generated_text", "generated_caption", "hypothesis")
ID_COLUMNS = ("cocoid", "id", "image_id", "imgid")
NAMES_SHOWN = 10


@dataclass(frozen=True)
class Predictions:
    names: list[str]
    captions: list[str]
    by_id: bool  # COCO's results format


def predictions_for(path: Path, options: DatasetOptions, corpus: Corpus, samples: Sequence[Sample]) -> list[str]:
    """One caption for each sample, in order."""
    predictions = read_predictions(path)
    wanted = {sample.id for sample in samples}
    by_name = _ImageNames(corpus, wanted)
    readings = [[by_name.find(name) for name in predictions.names]]
    if predictions.by_id:
        # An image_id is the annotations' own number, but many tools put the file's name there. One reading must fit
        # the whole file: in UCM, number 80 is 81.tif, so choosing row by row would pair captions with the wrong images.
        readings[:0] = [list(map(ids.get, predictions.names)) for ids in _annotation_ids(options, by_name)]
    images = max(readings, key=lambda reading: len(wanted.intersection(reading)))
    if problems := _problems(predictions.names, images, samples, corpus):
        raise InputError(
            f"{path.name} must have exactly one caption for each of the {len(samples)} images.\n{problems}\n"
            "Check that --split, --protocol and --split_seed are those that the predictions were made for."
        )
    captions = dict(zip(images, predictions.captions, strict=True))
    return [captions[sample.id] for sample in samples]


def read_predictions(path: Path) -> Predictions:
    if not path.is_file():
        raise InputError(f"{path} is not a file: give the predictions as JSON, JSON Lines or CSV")
    try:
        table = read_table(path, DatasetOptions(str(path)))
    except InputError as error:
        # The reader's advice for a missing column is a flag, which here applies to the dataset.
        cause, advice, _ = str(error).partition(" Name one ")
        needs = """ Each prediction needs an "image" (or COCO's "image_id") and a "caption".""" if advice else ""
        raise InputError(cause + needs) from None
    image = table.columns.image
    names, captions = [], []
    for where, cells in table.rows:
        name = read_name(cells.get(image), where)
        predicted = first_named(cells, PREDICTION_COLUMNS)
        columns = [predicted] if predicted else table.columns.captions
        texts = [text for key in columns if cells.get(key) is not None for text in read_captions(cells[key], where)]
        if not name:
            raise InputError(f"{where} has no {image!r}: name the image on every row")
        if len(texts) != 1:
            raise InputError(f'{where}: {name!r} has {len(texts)} captions. Give one, or "" for an empty caption.')
        names.append(name)
        captions.append(texts[0])
    return Predictions(names, captions, by_id=plain(image) in ("imageid", "id"))


def list_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(f"{name!r:.100}" for name in names[:NAMES_SHOWN]) + more


class _ImageNames:
    """Finds an image by the longest ending that a name shares with its path, in any case, with or without suffix."""

    def __init__(self, corpus: Corpus, preferred: set[str]) -> None:
        self._preferred = preferred
        self._exact = {sample.id for samples in corpus.splits.values() for sample in samples}
        self._by_ending: dict[str, set[str]] = {}
        for samples in corpus.splits.values():
            for sample in samples:
                path = sample.location.relative if isinstance(sample.location, ImageFile) else sample.id
                for ending in _endings(path):
                    self._by_ending.setdefault(ending, set()).add(sample.id)

    def find(self, name: str) -> str | None:
        if name in self._exact:
            return name
        return self.only_one(next(filter(None, map(self._by_ending.get, _endings(name))), set()))

    def only_one(self, images: set[str]) -> str | None:
        """Of images that share a name, the one in the split being scored."""
        images = images & self._preferred or images
        return next(iter(images)) if len(images) == 1 else None


def _endings(path: str) -> Iterator[str]:
    *folders, file = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    stem, dot, suffix = file.rpartition(".")
    stem = stem if dot + suffix in IMAGE_SUFFIXES else file
    # As a number, 00623.jpg loses its zeros.
    for start in range(len(folders) + 1):
        for last in (file, stem, stem.lstrip("0") or "0") if stem.isdigit() else (file, stem):
            yield "/".join([*folders[start:], last])


def _annotation_ids(options: DatasetOptions, names: _ImageNames) -> Iterator[dict[str, str | None]]:
    """For each column of ids in the annotations, the image that each id stands for."""
    ids: dict[str, dict[str, set[str]]] = {name: {} for name in ID_COLUMNS}
    for path in locate(options, parse_split_names(options.split_names)).files:
        if path.suffix.lower() == ".parquet":
            continue
        table = read_table(path, options)
        for where, cells in table.rows:
            if found := names.find(read_name(cells.get(table.columns.image), where)):
                for name, images in ids.items():
                    if column := first_named(cells, [name]):
                        images.setdefault(read_name(cells[column], where), set()).add(found)
    for images in ids.values():
        yield {key: names.only_one(found) for key, found in images.items()}


def _problems(names: list[str], images: list[str | None], samples: Sequence[Sample], corpus: Corpus) -> str:
    counts = Counter(images)
    wanted = {sample.id for sample in samples}
    split_of = {sample.id: split for split, members in corpus.splits.items() for sample in members}
    kinds = {
        "missing": [sample.id for sample in samples if not counts[sample.id]],
        "repeated": [sample.id for sample in samples if counts[sample.id] > 1],
    }
    for name, image in zip(names, images, strict=True):
        if image not in wanted:
            kind = f"extra, from the {split_of[image]} split" if image else "extra, naming no single image"
            kinds.setdefault(kind, []).append(name)
    return "\n".join(f"  {len(found):,} {kind}: {list_names(found)}" for kind, found in kinds.items() if found)
