"""`rscap demo`: draw some aerial scenes, train on them, and caption the ones held out."""

import argparse
import logging
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

lazy from ..data import DatasetOptions, load_corpus
lazy from ..data.synthetic import write_scenes
lazy from ..loading import quieten_transformers
lazy from ..metrics import score
lazy from ..trainers.run import train
lazy from ..trainers.settings import resolve_settings
lazy from .captioner import Captioner

logger = logging.getLogger(__name__)

SCENES = 600
SHOWN = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output_dir", type=Path, help="keep the scenes and the model here; by default nothing is kept"
    )


def run(arguments: argparse.Namespace) -> int:
    quieten_transformers()
    with nullcontext(arguments.output_dir) if arguments.output_dir else TemporaryDirectory() as location:
        scenes, model = Path(location) / "scenes", Path(location) / "model"
        if not (scenes / "metadata.jsonl").exists():
            logger.info(f"drawing {SCENES} synthetic scenes")
            write_scenes(scenes, SCENES)
        dataset = DatasetOptions(str(scenes))
        train("pmm", dataset, resolve_settings("pmm", "demo"), model)

        corpus = load_corpus(dataset)
        unseen = corpus.split("test")
        captions = [caption.text for caption in Captioner.load(model).caption([*map(corpus.read_rgb, unseen)])]
    for sample, caption in zip(unseen[:SHOWN], captions, strict=False):
        print(f"{sample.id}\n  model:     {caption}\n  reference: {sample.captions[0]}")
    scores = score(captions, [list(sample.captions) for sample in unseen])
    print(f"On {len(unseen)} unseen synthetic scenes: CIDEr-D {scores['cider_d']:.2f}, BLEU-4 {scores['bleu_4']:.2f}")
    return 0
