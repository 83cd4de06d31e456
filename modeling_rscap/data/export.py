"""Writes a corpus as a Hub dataset: Parquet files that hold the images, and a card.

Every later release must read these files. tests/data/stored holds one export of each format.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from tqdm import tqdm
lazy import rasterio.shutil

from ..errors import InputError
from ..imagery import ImageFacts, describe
from .check import check_corpus
from .corpus import Corpus, Sample
from .parquet import EXPORT_FORMAT, EXPORT_KEY
lazy from ..imagery.raster import gdal_reading

ROW_GROUP_ROWS = 100
ROW_GROUP_BYTES = 64_000_000


def export_corpus(corpus: Corpus, output_dir: Path) -> Path:
    """Check the corpus and write it to a new or empty folder, which is filled completely or not at all."""
    output_dir = output_dir.resolve()
    if output_dir.exists() and (not output_dir.is_dir() or any(output_dir.iterdir())):
        raise InputError(f"{output_dir} already exists: choose a new or empty folder")
    report = check_corpus(corpus)
    report.raise_if_unusable()
    schema = _schema(corpus)
    output_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_dir, prefix=".export-") as scratch:
        data = Path(scratch, "data")
        data.mkdir()
        for split, samples in corpus.splits.items():
            with pq.ParquetWriter(data / f"{split}-00000-of-00001.parquet", schema, compression="zstd") as writer:
                for rows in _row_groups(corpus, split, samples, report.facts):
                    writer.write_table(pa.Table.from_pylist(rows, schema))
        data.rename(output_dir / "data")
    (output_dir / "README.md").write_text(_card(corpus), encoding="utf-8")
    return output_dir


def _schema(corpus: Corpus) -> pa.Schema:
    samples = [sample for members in corpus.splits.values() for sample in members]
    texts = ["id"]
    # The annotation hash covers these two, so they travel where the file names do not say them.
    if any(sample.group for sample in samples):
        texts.append("group")
    if corpus.protocol == "random" and any(sample.given_split for sample in samples):
        texts.append("given_split")
    record = {
        "format": EXPORT_FORMAT,
        "name": corpus.name,
        "protocol": corpus.protocol,
        "split_seed": corpus.split_seed,
        "bands": corpus.bands,
    }
    # `datasets` infers the features that this leaves out.
    features = {"info": {"features": {"image": {"_type": "Image"}}}}
    image = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    return pa.schema(
        {"image": image, "captions": pa.list_(pa.string()), **dict.fromkeys(texts, pa.string())},
        metadata={b"huggingface": json.dumps(features), EXPORT_KEY: json.dumps(record)},
    )


def _row_groups(
    corpus: Corpus, split: str, samples: list[Sample], facts: dict[str, ImageFacts]
) -> Iterator[list[dict[str, Any]]]:
    rows: list[dict[str, Any]] = []
    size = 0
    for sample in tqdm(samples, f"Writing {split}", leave=False, disable=None):
        image = _whole_file(corpus, sample, facts[sample.id])
        size += len(image)
        rows.append(
            {
                "image": {"bytes": image, "path": None},
                "captions": sample.captions,
                "id": sample.id,
                "group": sample.group,
                "given_split": sample.given_split,
            }
        )
        if len(rows) == ROW_GROUP_ROWS or size >= ROW_GROUP_BYTES:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _whole_file(corpus: Corpus, sample: Sample, facts: ImageFacts) -> bytes:
    """The image's own bytes, or a GeoTIFF if it draws on other files: a VRT's sources, a mask, nodata or band tags."""
    source = sample.source()
    if isinstance(source, bytes):
        return source
    if source.suffix.lower() != ".vrt" and not any(Path(f"{source}{end}").exists() for end in (".aux.xml", ".msk")):
        return source.read_bytes()
    if source.suffix.lower() != ".vrt" and _reads_the_same(image := source.read_bytes(), corpus, facts):
        return image

    with gdal_reading(sample.id), rasterio.MemoryFile() as memory:
        rasterio.shutil.copy(source, memory.name, driver="GTiff", compress="deflate")
        image = memory.read()
    if not _reads_the_same(image, corpus, facts):
        raise InputError(f"{sample.id!r} would change if stored as one file: convert it to a GeoTIFF first")
    return image


def _reads_the_same(image: bytes, corpus: Corpus, facts: ImageFacts) -> bool:
    try:
        return describe(image, corpus.bands) == facts
    except InputError:
        return False


def _card(corpus: Corpus) -> str:
    header = {
        "pretty_name": corpus.name,
        "task_categories": ["image-to-text"],
        "tags": ["remote-sensing", "image-captioning"],
        "configs": [
            {
                "config_name": "default",
                "data_files": [{"split": split, "path": f"data/{split}-*"} for split in corpus.splits],
            }
        ],
    }
    title = "".join(mark if mark.isalnum() or mark in " -_./" else f"&#{ord(mark)};" for mark in corpus.name)
    counts = "\n".join(
        f"| {split} | {len(samples):,} | {sum(len(sample.captions) for sample in samples):,} |"
        for split, samples in corpus.splits.items()
    )
    protocol = "the dataset's own" if corpus.protocol == "official" else f"random, with seed {corpus.split_seed}"
    return f"""---
{yaml.safe_dump(header, sort_keys=False)}---

# {title}

Remote-sensing images with captions, written by `rscap data export`. Each row holds an `image`, its `captions` and
its `id`. Open it with `datasets.load_dataset`, or give it to `rscap train` as `--dataset`.

| split | images | captions |
|---|---|---|
{counts}

The split is {protocol}. The annotation hash is `{corpus.annotation_hash}`.

## Source and licence

The export does not know who made these images and captions, or on what terms. Add both here before sharing it.
UCM-Captions, Sydney-Captions and RSICD state no licence that allows redistribution.
"""
