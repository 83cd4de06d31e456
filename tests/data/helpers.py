import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

from modeling_rscap.data import DatasetOptions, check_corpus, load_corpus

SCRIPTS = Path(__file__).parents[2] / "datasets_scripts"


def picture(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8, 3), dtype=np.uint8))


def png(seed):
    buffer = io.BytesIO()
    picture(seed).save(buffer, "PNG")
    return buffer.getvalue()


def write_images(folder, *names, first_seed=0):
    for seed, name in enumerate(names, first_seed):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(folder / name)
    return folder


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def write_authors_layout(folder, annotation_file="dataset.json", image_folder="imgs"):
    splits = ["train"] * 8 + ["val"] * 2 + ["test"] * 2
    images = [
        {
            "filename": f"{number}.tif",
            "imgid": number,
            "split": split,
            "sentences": [{"raw": f"Farmland {number} view {view} .", "tokens": ["formland"]} for view in range(2)],
        }
        for number, split in enumerate(splits)
    ]
    write_images(folder / image_folder, *(image["filename"] for image in images))
    write(folder / annotation_file, {"images": images, "dataset": "tiny"})
    return folder


def load(dataset, **options):
    return load_corpus(DatasetOptions(dataset, **options))


def contents(corpus):
    return {name: {sample.id: list(sample.captions) for sample in samples} for name, samples in corpus.splits.items()}


def counts(corpus):
    return {name: len(samples) for name, samples in corpus.splits.items()}


def identity(corpus):
    """Everything that an export must keep."""
    ordered = {name: [(sample.id, sample.captions) for sample in samples] for name, samples in corpus.splits.items()}
    facts = check_corpus(corpus).facts
    return corpus.name, corpus.protocol, corpus.split_seed, corpus.annotation_hash, corpus.bands, ordered, facts
