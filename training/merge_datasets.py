"""Copy several datasets' own training and validation splits into one, as for the bundled model."""

import argparse
import json
import math
from pathlib import Path

from modeling_rscap.data import DatasetOptions, load_corpus


def merge(output: Path, datasets: list[str], most: int | None = None) -> None:
    output.mkdir(parents=True)
    rows = []
    for number, dataset in enumerate(datasets):
        corpus = load_corpus(DatasetOptions(dataset, protocol="official"))
        stride = math.ceil(len(corpus.split("train")) / most) if most else 1
        for split in ("train", "validation"):
            for index, sample in enumerate(corpus.split(split)[::stride]):
                name, source = f"{number}-{split}-{index}{Path(sample.id).suffix}", sample.source()
                (output / name).write_bytes(source if isinstance(source, bytes) else source.read_bytes())
                rows.append(json.dumps({"file_name": name, "captions": sample.captions, "split": split}))
    (output / "metadata.jsonl").write_text("\n".join(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--most", type=int, help="thin each dataset evenly to at most this many training images")
    merge(**vars(parser.parse_args()))
