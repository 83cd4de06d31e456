"""Copy several datasets' own training and validation splits into one, as for the bundled model.

python training/merge_datasets.py OUTPUT_FOLDER DATASET...
"""

import json
import sys
from pathlib import Path

from modeling_rscap.data import DatasetOptions, load_corpus


def merge(output: Path, datasets: list[str]) -> None:
    output.mkdir(parents=True)
    rows = []
    for number, dataset in enumerate(datasets):
        corpus = load_corpus(DatasetOptions(dataset, protocol="official"))
        for split in ("train", "validation"):
            for index, sample in enumerate(corpus.split(split)):
                name, source = f"{number}-{split}-{index}{Path(sample.id).suffix}", sample.source()
                (output / name).write_bytes(source if isinstance(source, bytes) else source.read_bytes())
                rows.append(json.dumps({"file_name": name, "captions": sample.captions, "split": split}))
    (output / "metadata.jsonl").write_text("\n".join(rows))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    merge(Path(sys.argv[1]), sys.argv[2:])
