"""Time and memory of a whole training run at RSICD's size and at ten times that. It needs 15 GB of temporary disk.

    python -m benchmarks.scale RSICD_FOLDER

The captions are RSICD's and the features have the `fast` recipe's size. The images, the backbone and the decoder are
tiny, so that what is timed is the part that could grow faster than the data.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from transformers import AutoModel, ViTConfig

from benchmarks.timing import run_python
from modeling_rscap.data import DatasetOptions, load_corpus

SIDE = 16
FLAGS = f"--image_size {SIDE} --feature_layers 1 --epochs 1 --min_steps 0 --hidden_size 32 --embedding_size 32"


def write_dataset(folder, captions):
    folder.mkdir()
    noise = np.random.default_rng(0)
    with (folder / "metadata.jsonl").open("w") as metadata:
        for index, texts in enumerate(captions):
            Image.fromarray(noise.integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)).save(folder / f"{index}.png")
            print(json.dumps({"file_name": f"{index}.png", "captions": texts}), file=metadata)


if __name__ == "__main__":
    rsicd = [sample.captions for split in load_corpus(DatasetOptions(sys.argv[1])).splits.values() for sample in split]
    vision = ViTConfig(hidden_size=1920, num_hidden_layers=0, patch_size=4, image_size=SIDE, pooler_output_size=1)
    for times in (1, 10):
        with TemporaryDirectory() as location:
            folder = Path(location)
            write_dataset(folder / "data", rsicd * times)
            AutoModel.from_config(vision).save_pretrained(folder / "backbone")
            places = {"dataset": "data", "backbone": "backbone", "cache_dir": "cache", "output_dir": "model"}
            flags = [*(f"--{flag}={folder / name}" for flag, name in places.items()), *FLAGS.split()]
            time, gigabytes = run_python("-m", "modeling_rscap", "train", "sfrc", *flags, "--num_beams", "2")
            features = sum(path.stat().st_size for path in folder.glob("cache/**/*.npy")) / 1e9
        print(f"{len(rsicd) * times:,} images, {features:.1f} GB of features: {time:.0f} s, peak {gigabytes:.1f} GB")
